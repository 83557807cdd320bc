#include "vmm/serial.h"

#include <linux/serial_reg.h>

#include "base/fd.h"

static bool selects_divisor(const struct serial_state *state, unsigned offset)
{
    return state->registers[UART_LCR] & UART_LCR_DLAB && offset <= UART_DLM;
}

/* In loopback, which Linux uses to detect the chip, the modem's inputs follow its outputs. */
static uint8_t modem_status(uint8_t control)
{
    if (!(control & UART_MCR_LOOP))
        return UART_MSR_DCD | UART_MSR_DSR | UART_MSR_CTS;
    return (control & UART_MCR_RTS ? UART_MSR_CTS : 0) |
           (control & UART_MCR_DTR ? UART_MSR_DSR : 0) |
           (control & UART_MCR_OUT1 ? UART_MSR_RI : 0) |
           (control & UART_MCR_OUT2 ? UART_MSR_DCD : 0);
}

uint8_t serial_read(struct serial *serial, unsigned offset)
{
    struct serial_state *state = &serial->state;

    if (selects_divisor(state, offset))
        return state->divisor[offset];
    switch (offset) {
    case UART_RX:
        return 0;
    case UART_IIR:
        if (!state->interrupting)
            return UART_IIR_NO_INT;
        state->interrupting = false;
        return UART_IIR_THRI;
    case UART_LSR:
        return UART_LSR_TEMT | UART_LSR_THRE;
    case UART_MSR:
        return modem_status(state->registers[UART_MCR]);
    default:
        return state->registers[offset];
    }
}

void serial_flush(struct serial *serial)
{
    fd_write_all(serial->output, serial->line, serial->length);
    serial->length = 0;
}

static void transmit(struct serial *serial, char byte)
{
    if (byte != '\r')
        serial->line[serial->length++] = byte;
    if (byte == '\n' || serial->length == sizeof(serial->line))
        serial_flush(serial);
}

bool serial_write(struct serial *serial, unsigned offset, uint8_t value)
{
    struct serial_state *state = &serial->state;

    if (selects_divisor(state, offset)) {
        state->divisor[offset] = value;
        return false;
    }
    state->registers[offset] = offset == UART_IER ? value & 0x0f : value;
    if (offset == UART_TX && !(state->registers[UART_MCR] & UART_MCR_LOOP))
        transmit(serial, (char)value);
    if (offset != UART_TX && offset != UART_IER)
        return false;
    state->interrupting = state->registers[UART_IER] & UART_IER_THRI;
    return state->interrupting;
}
