@ ML-KEM's transforms and products, two coefficients to a register. The operations are those
@ of portable/ntt.rs; kem/field.rs explains the reduction.
@
@ r10 holds the current Factor and r11 is scratch. r14 holds the rounding constant, the low half
@ of r12 holds q, and its high half, which the multiplier ignores, counts the loop.

.macro pqlink_constants
    movw r12, #3329
    mov r14, #0x8000
.endm

.macro pqlink_repeat count
    movt r12, #\count - 1
1:
.endm

.macro pqlink_again
    subs r12, r12, #0x10000
    bpl 1b
.endm

@ \to = both halves of \from times r10. Clobbers \high, which may be \from.
.macro pqlink_times to, from, high
    .ifc \from, r11
    smulwt \high, r10, r11
    smulwb r11, r10, r11
    .else
    smulwb r11, r10, \from
    smulwt \high, r10, \from
    .endif
    smlabb r11, r11, r12, r14
    smlabb \high, \high, r12, r14
    pkhtb \to, \high, r11, asr #16
.endm

@ (a, b) = (a + zb, a - zb)
.macro pqlink_forward a, b
    pqlink_times r11, \b, \b
    usub16 \b, \a, r11
    uadd16 \a, \a, r11
.endm

@ (a, b) = (a + b, z(b - a))
.macro pqlink_inverse a, b
    usub16 r11, \b, \a
    uadd16 \a, \a, \b
    pqlink_times \b, r11, \b
.endm

@ Three layers on r2-r9, with the seven factors at r1.
.macro pqlink_forward_three
    ldr r10, [r1]
    pqlink_forward r2, r6
    pqlink_forward r3, r7
    pqlink_forward r4, r8
    pqlink_forward r5, r9
    ldr r10, [r1, #4]
    pqlink_forward r2, r4
    pqlink_forward r3, r5
    ldr r10, [r1, #8]
    pqlink_forward r6, r8
    pqlink_forward r7, r9
    ldr r10, [r1, #12]
    pqlink_forward r2, r3
    ldr r10, [r1, #16]
    pqlink_forward r4, r5
    ldr r10, [r1, #20]
    pqlink_forward r6, r7
    ldr r10, [r1, #24]
    pqlink_forward r8, r9
.endm

@ The same layers backwards, taking the same seven factors from the last.
.macro pqlink_inverse_three
    ldr r10, [r1, #24]
    pqlink_inverse r2, r3
    ldr r10, [r1, #20]
    pqlink_inverse r4, r5
    ldr r10, [r1, #16]
    pqlink_inverse r6, r7
    ldr r10, [r1, #12]
    pqlink_inverse r8, r9
    ldr r10, [r1, #8]
    pqlink_inverse r2, r4
    pqlink_inverse r3, r5
    ldr r10, [r1, #4]
    pqlink_inverse r6, r8
    pqlink_inverse r7, r9
    ldr r10, [r1]
    pqlink_inverse r2, r6
    pqlink_inverse r3, r7
    pqlink_inverse r4, r8
    pqlink_inverse r5, r9
.endm

@ Loads or stores r3-r9 from or to the words that follow r0 at steps of 32 coefficients.
.macro pqlink_strided op
    .irp n, 3, 4, 5, 6, 7, 8, 9
    \op r\n, [r0, #64 * (\n - 2)]
    .endr
.endm

@ Each transform has two passes of three layers, which share one copy of the butterflies. The
@ count runs from 31 in the first and from 15 in the second, so its bit 4 tells them apart.
.macro pqlink_if_second_pass label
    tst r12, #16 << 16
    beq \label
.endm

@ r0: the polynomial, r1: the table of factors.
pqlink_function pqlink_kem_ntt
    push {r4-r11, lr}
    pqlink_constants

    @ Distances 128, 64 and 32.
    movt r12, #31
2:  ldr r2, [r0]
    pqlink_strided ldr
3:  pqlink_forward_three
    pqlink_if_second_pass 5f
    pqlink_strided str
    str r2, [r0], #4
    sub r12, r12, #1 << 16
    tst r12, #16 << 16
    bne 2b
    subs r0, #64
    adds r1, #28

    @ Distance 16, in halves of a group of 32: the first at an odd count.
1:  ldr r10, [r1]
    ldm r0, {r2-r5}
    ldrd r6, r7, [r0, #32]
    ldrd r8, r9, [r0, #40]
    pqlink_forward r2, r6
    pqlink_forward r3, r7
    pqlink_forward r4, r8
    pqlink_forward r5, r9
    strd r6, r7, [r0, #32]
    strd r8, r9, [r0, #40]
    stm r0!, {r2-r5}
    tst r12, #1 << 16
    itt eq
    addeq r0, #32
    addeq r1, #4
    pqlink_again
    sub r0, r0, #512

    @ Distances 8, 4 and 2.
    pqlink_repeat 16
    ldm r0, {r2-r9}
    b 3b
5:  stm r0!, {r2-r9}
    adds r1, #28
    pqlink_again
    pop {r4-r11, pc}
pqlink_end pqlink_kem_ntt

@ r0: the polynomial, r1: the table of factors, which it reads from the end.
pqlink_function pqlink_kem_inverse_butterflies
    push {r4-r11, lr}
    pqlink_constants
    add r1, r1, #4 * 127

    @ Distances 2, 4 and 8.
    movt r12, #31
2:  subs r1, #28
    ldm r0, {r2-r9}
3:  pqlink_inverse_three
    pqlink_if_second_pass 5f
    stm r0!, {r2-r9}
    sub r12, r12, #1 << 16
    tst r12, #16 << 16
    bne 2b
    sub r0, r0, #512

    @ Distance 16, in halves of a group of 32: the first at an odd count. The sums are then
    @ reduced, or the next layer's would pass 2^15.
1:  ldr r10, [r1, #-4]
    ldm r0, {r2-r5}
    ldrd r6, r7, [r0, #32]
    ldrd r8, r9, [r0, #40]
    pqlink_inverse r2, r6
    pqlink_inverse r3, r7
    pqlink_inverse r4, r8
    pqlink_inverse r5, r9
    strd r6, r7, [r0, #32]
    strd r8, r9, [r0, #40]
    ldr r10, .Lkem_factor_one
    .irp sum, r2, r3, r4, r5
    pqlink_times \sum, \sum, \sum
    .endr
    stm r0!, {r2-r5}
    tst r12, #1 << 16
    itt eq
    addeq r0, #32
    subeq r1, #4
    pqlink_again
    sub r0, r0, #512
    subs r1, #28

    @ Distances 32, 64 and 128.
    pqlink_repeat 16
    ldr r2, [r0]
    pqlink_strided ldr
    b 3b
5:  pqlink_strided str
    str r2, [r0], #4
    pqlink_again
    pop {r4-r11, pc}

    @ Factor::ONE, which works out as 2^32 / q rounded up.
    .p2align 2
.Lkem_factor_one:
    .word 1290168
pqlink_end pqlink_kem_inverse_butterflies

@ r0: the polynomial, r1: a Factor.
pqlink_function pqlink_kem_scale
    push {r4, r10, r11, lr}
    pqlink_constants
    mov r10, r1
    pqlink_repeat 32
    ldm r0, {r1-r4}
    .irp pair, r1, r2, r3, r4
    pqlink_times \pair, \pair, \pair
    .endr
    stm r0!, {r1-r4}
    pqlink_again
    pop {r4, r10, r11, pc}
pqlink_end pqlink_kem_scale

@ \a = \a times \b modulo X^2 - r10, divided by R (FIPS 203, Algorithm 12). r8 holds 1/q.
.macro pqlink_pair_product a, b
    smulwt r11, r10, \b
    smlabb r11, r11, r12, r14
    smultt r11, r11, \a
    smlabb r11, \a, \b, r11
    smuadx \a, \a, \b
    mul r11, r11, r8
    mul \a, \a, r8
    smlatb r11, r11, r12, r14
    smlatb \a, \a, r12, r14
    pkhtb \a, \a, r11, asr #16
.endm

@ r0, r1, r2: a block of the sum and of each operand, r3: the block's four factors.
pqlink_function pqlink_kem_multiply_add
    push {r4-r8, r10, r11, lr}
    pqlink_constants
    movw r8, #1806234369 & 0xffff
    movt r8, #1806234369 >> 16
    pqlink_repeat 4
    ldm r1!, {r4, r5}
    ldm r2!, {r6, r7}
    ldr r10, [r3], #4
    pqlink_pair_product r4, r6
    rsb r10, r10, #0
    pqlink_pair_product r5, r7
    ldrd r6, r7, [r0]
    uadd16 r4, r4, r6
    uadd16 r5, r5, r7
    stm r0!, {r4, r5}
    pqlink_again
    pop {r4-r8, r10, r11, pc}
pqlink_end pqlink_kem_multiply_add

.irp name, constants, repeat, again, times, forward, inverse, forward_three, inverse_three, strided, if_second_pass, pair_product
.purgem pqlink_\name
.endr
