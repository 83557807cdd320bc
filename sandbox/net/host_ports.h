/* --host-port, as it is reached through the guest's loopback. The gateway's goes by the NAT. */
#pragma once

void host_ports_listen(void);
