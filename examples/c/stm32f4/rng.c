#include "rng.h"

#include <string.h>

int32_t stm32f4_rng_read(void *context, uint8_t *samples, size_t len)
{
    stm32f4_rng *rng = context;
    const uint32_t status = rng->registers->sr;
    if (status & (STM32F4_RNG_SEIS | STM32F4_RNG_CEIS))
        return PQLINK_NOISE_TRANSIENT;
    if (!(status & STM32F4_RNG_DRDY))
        return 0;
    const uint32_t word = rng->registers->dr;
    // A seed error between the two reads spoils this word too.
    if (rng->registers->sr & STM32F4_RNG_SEIS || (rng->has_last && word == rng->last))
        return PQLINK_NOISE_TRANSIENT;
    // The first word after a start is only for comparison with the next.
    len = !rng->has_last ? 0 : len < sizeof word ? len : sizeof word;
    rng->last = word;
    rng->has_last = true;
    memcpy(samples, &word, len);
    return (int32_t)len;
}

static void restart(void *context)
{
    stm32f4_rng *rng = context;
    rng->registers->cr = 0;
    rng->registers->sr = 0;
    rng->registers->cr = STM32F4_RNG_RNGEN;
    rng->has_last = false;
}

pqlink_noise stm32f4_rng_start(stm32f4_rng *rng)
{
    restart(rng);
    // The words have passed through an LFSR, so no test can measure the noise behind them. One bit in
    // each byte is a cautious assumption, not an assessment.
    return (pqlink_noise){.read = stm32f4_rng_read,
                          .restart = restart,
                          .context = rng,
                          .format = PQLINK_FORMAT_WHITENED,
                          .millibits = 1000};
}
