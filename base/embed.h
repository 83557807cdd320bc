#pragma once

/* Defines the string `symbol` as a file of the source tree. build.mk must name the file too. */
#define EMBED(symbol, file)                                                                        \
    __asm__(".pushsection .rodata\n.globl " #symbol "\n.hidden " #symbol "\n" #symbol              \
            ":\n.incbin \"" file "\"\n.byte 0\n.popsection")
