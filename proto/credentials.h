/* Where init puts what the supervisor's variables point to. None of it is secret, or on a disk. */
#pragma once

#define CREDENTIALS_DIR "/run/agentvm"
#define CREDENTIALS_AUTHORITY CREDENTIALS_DIR "/ca.pem"     /* the sandbox's own certificate */
#define CREDENTIALS_BUNDLE CREDENTIALS_DIR "/ca-bundle.pem" /* the image's, and that one */
#define CREDENTIALS_SSH_AGENT CREDENTIALS_DIR "/ssh-agent"
#define CREDENTIALS_GIT_IDENTITY CREDENTIALS_DIR "/gitconfig" /* image/make-base names it too */
