// The STM32F4's generator as a noise source.
//
// It reads the registers, because ST's HAL looks only at the ready flag, and so passes on the words
// that follow a seed or clock error (RM0090, 24.3.2).
#ifndef STM32F4_RNG_H
#define STM32F4_RNG_H

#include "pqlink.h"

typedef struct {
    volatile uint32_t cr, sr, dr;
} stm32f4_rng_registers;

#define STM32F4_RNG ((stm32f4_rng_registers *)0x50060800)
#define STM32F4_RNG_RNGEN (1u << 2)
#define STM32F4_RNG_DRDY (1u << 0)
#define STM32F4_RNG_CEIS (1u << 5)
#define STM32F4_RNG_SEIS (1u << 6)

// Start from `{.registers = STM32F4_RNG}`, and keep it as long as the pool.
typedef struct {
    stm32f4_rng_registers *registers;
    uint32_t last;
    bool has_last;
} stm32f4_rng;

// Starts the generator, whose 48 MHz clock and bus clock must be on, and describes it to a pool.
pqlink_noise stm32f4_rng_start(stm32f4_rng *rng);
int32_t stm32f4_rng_read(void *rng, uint8_t *samples, size_t len);

#endif
