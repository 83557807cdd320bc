/* The least that a guest can do: the peer's init in bench/boot.py. */
#include <sys/reboot.h>
#include <termios.h>
#include <unistd.h>

int main(void)
{
    if (write(STDOUT_FILENO, "x\n", 2) == 2)
        tcdrain(STDOUT_FILENO);
    return reboot(RB_AUTOBOOT);
}
