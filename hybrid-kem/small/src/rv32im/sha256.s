# SHA-256's compression function (FIPS 180-4, section 6.2.2): the state at a0, the block at a1, and K at a2.
#
# The working variables and the last sixteen words of the schedule all stay in registers, so no secret
# reaches the stack. a0 and a1 are scratch once they have been read, and a2 walks K.

# Calls `what` with its own arguments, and then the schedule's registers.
.macro pqlink_schedule what, arguments:vararg
    pqlink_\what \arguments, s0, s1, s2, s3, s4, s5, s6, s7, s8, s9, s10, s11, a3, a4, a5, a6
.endm

.macro pqlink_read at, w, more:vararg
    lbu \w, \at(a1)
    .irp i, 1, 2, 3
        lbu a0, \at+\i(a1)
        slli \w, \w, 8
        or \w, \w, a0
    .endr
    .ifnb \more
        pqlink_read \at+4, \more
    .endif
.endm

# sum += (x >>> i) ^ (x >>> j) ^ (x >>> k), where the last is a plain shift unless `rotate`.
.macro pqlink_sigma sum, x, i, j, k, rotate
    srli a0, \x, \k
    .irp n, \i, \j
        srli a1, \x, \n
        xor a0, a0, a1
        slli a1, \x, 32 - \n
        xor a0, a0, a1
    .endr
    .if \rotate
        slli a1, \x, 32 - \k
        xor a0, a0, a1
    .endif
    add \sum, \sum, a0
.endm

# Step 3 for each word given. The variables are renamed, and after eight rounds are back in their places.
.macro pqlink_rounds at, a, b, c, d, e, f, g, h, w, more:vararg
    lw a0, \at(a2)
    add \h, \h, a0
    add \h, \h, \w
    pqlink_sigma \h, \e, 6, 11, 25, 1
    xor a0, \f, \g
    and a0, a0, \e
    xor a0, a0, \g
    add \h, \h, a0
    add \d, \d, \h
    pqlink_sigma \h, \a, 2, 13, 22, 1
    # The two terms of Maj share no bit, so they can be added.
    and a0, \a, \b
    add \h, \h, a0
    xor a0, \a, \b
    and a0, a0, \c
    add \h, \h, a0
    .ifnb \more
        pqlink_rounds \at+4, \h, \a, \b, \c, \d, \e, \f, \g, \more
    .endif
.endm

# Step 1: the oldest word becomes the newest, `count` times.
.macro pqlink_extend count, w0, w1, w2, w3, w4, w5, w6, w7, w8, w9, w10, w11, w12, w13, w14, w15
    add \w0, \w0, \w9
    pqlink_sigma \w0, \w1, 7, 18, 3, 0
    pqlink_sigma \w0, \w14, 17, 19, 10, 0
    .if \count - 1
        pqlink_extend \count-1, \w1, \w2, \w3, \w4, \w5, \w6, \w7, \w8, \w9, \w10, \w11, \w12, \w13, \w14, \w15, \w0
    .endif
.endm

pqlink_function pqlink_sha256_compress
    sw a0, 52(sp)
    addi t0, a2, 256
    sw t0, 56(sp)
    .set .Lat, 0
    .irp x, t0, t1, t2, t3, t4, t5, t6, a7
        lw \x, .Lat(a0)
        .set .Lat, .Lat + 4
    .endr
    pqlink_schedule read, 0
    j 2f
1:  pqlink_schedule extend, 16
2:  pqlink_schedule rounds, 0, t0, t1, t2, t3, t4, t5, t6, a7
    addi a2, a2, 64
    lw a0, 56(sp)
    bne a2, a0, 1b

    lw a0, 52(sp)
    .set .Lat, 0
    .irp x, t0, t1, t2, t3, t4, t5, t6, a7
        lw a1, .Lat(a0)
        add a1, a1, \x
        sw a1, .Lat(a0)
        .set .Lat, .Lat + 4
    .endr
pqlink_end pqlink_sha256_compress

.irp name, schedule, read, sigma, rounds, extend
    .purgem pqlink_\name
.endr
