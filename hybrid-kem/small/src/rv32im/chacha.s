# ChaCha20's twenty rounds (RFC 8439, section 2.3), on the sixteen words at a0. a1 counts, and a2 is scratch.

.macro pqlink_move op
    .set .Lat, 0
    .irp x, t0, t1, t2, t3, t4, t5, t6, a3, a4, a5, a6, a7, s0, s1, s2, s3
        \op \x, .Lat(a0)
        .set .Lat, .Lat + 4
    .endr
.endm

# a += b; d = (d ^ a) <<< n.
.macro pqlink_step a, b, d, n
    add \a, \a, \b
    xor \d, \d, \a
    srli a2, \d, 32 - \n
    slli \d, \d, \n
    or \d, \d, a2
.endm

.macro pqlink_quarter a, b, c, d
    pqlink_step \a, \b, \d, 16
    pqlink_step \c, \d, \b, 12
    pqlink_step \a, \b, \d, 8
    pqlink_step \c, \d, \b, 7
.endm

pqlink_function pqlink_chacha_mix
    pqlink_move lw
    li a1, 10
1:  pqlink_quarter t0, t4, a4, s0
    pqlink_quarter t1, t5, a5, s1
    pqlink_quarter t2, t6, a6, s2
    pqlink_quarter t3, a3, a7, s3
    pqlink_quarter t0, t5, a6, s3
    pqlink_quarter t1, t6, a7, s0
    pqlink_quarter t2, a3, a4, s1
    pqlink_quarter t3, t4, a5, s2
    addi a1, a1, -1
    bnez a1, 1b
    pqlink_move sw
pqlink_end pqlink_chacha_mix

.irp name, move, step, quarter
    .purgem pqlink_\name
.endr
