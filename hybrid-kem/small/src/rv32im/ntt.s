# The transforms of ML-KEM (FIPS 203, Algorithms 9 and 10) and ML-DSA (FIPS 204, Algorithms 41 and 42), in
# two passes of sixteen coefficients at a time: the four layers that join blocks, and those within a block.
#
# a0 walks the polynomial and a1 is the table of factors. a2 holds q, s5 a product, s6 a factor and s7 the
# loop's end. s8, s9 and ra walk the table's last levels. a3 holds ML-KEM's rounding, or ML-DSA's 1/q, and
# s10 and s11 serve ML-DSA's reduction.

.macro pqlink_enter name, dsa=0
    pqlink_function \name
    .set .Ldsa, \dsa
    .if .Ldsa
        li a2, 8380417
        li a3, 58728449
    .else
        li a2, 3329
        li a3, 1 << 19
    .endif
.endm

# Loads or stores the sixteen coefficients, which lie `stride` bytes apart.
.macro pqlink_move op, stride
    .set .Lat, 0
    .irp x, t0, t1, t2, t3, t4, t5, t6, a4, a5, a6, a7, s0, s1, s2, s3, s4
        \op \x, .Lat(a0)
        .set .Lat, .Lat + \stride
    .endr
.endm

# to = s6 * x, as ML-DSA's `multiply` within q, or as ML-KEM's `Factor::times` within q/2.
.macro pqlink_times to, x
    .if .Ldsa
        mul s11, \x, s10
        mulh \to, \x, s6
        mulh s11, s11, a2
        sub \to, \to, s11
    .else
        mul \to, \x, s6
        add \to, \to, a3
        mulh \to, \to, a2
    .endif
.endm

.macro pqlink_forward a, b
    pqlink_times s5, \b
    sub \b, \a, s5
    add \a, \a, s5
.endm

.macro pqlink_inverse a, b
    sub s5, \b, \a
    add \a, \a, \b
    pqlink_times \b, s5
.endm

# Butterflies on pairs of registers, under the factor that lies `at` words from `table`.
.macro pqlink_group way, table, at, pairs:vararg
    lw s6, 4 * (\at)(\table)
    .if .Ldsa
        mul s10, s6, a3
    .endif
    pqlink_pairs \way, \pairs
.endm

.macro pqlink_pairs way, a, b, more:vararg
    pqlink_\way \a, \b
    .ifnb \more
        pqlink_pairs \way, \more
    .endif
.endm

# The four layers of sixteen registers, by the distance between partners. The groups' factors lie `step`
# words apart, from `first` on.
.macro pqlink_layer8 way, table, first
    pqlink_group \way, \table, \first, t0, a5, t1, a6, t2, a7, t3, s0, t4, s1, t5, s2, t6, s3, a4, s4
.endm

.macro pqlink_layer4 way, table, first, step
    pqlink_group \way, \table, \first, t0, t4, t1, t5, t2, t6, t3, a4
    pqlink_group \way, \table, \first+\step, a5, s1, a6, s2, a7, s3, s0, s4
.endm

.macro pqlink_layer2 way, table, first, step
    pqlink_group \way, \table, \first, t0, t2, t1, t3
    pqlink_group \way, \table, \first+\step, t4, t6, t5, a4
    pqlink_group \way, \table, \first+2*\step, a5, a7, a6, s0
    pqlink_group \way, \table, \first+3*\step, s1, s3, s2, s4
.endm

.macro pqlink_layer1 way, table, first, step
    pqlink_group \way, \table, \first, t0, t1
    pqlink_group \way, \table, \first+\step, t2, t3
    pqlink_group \way, \table, \first+2*\step, t4, t5
    pqlink_group \way, \table, \first+3*\step, t6, a4
    pqlink_group \way, \table, \first+4*\step, a5, a6
    pqlink_group \way, \table, \first+5*\step, a7, s0
    pqlink_group \way, \table, \first+6*\step, s1, s2
    pqlink_group \way, \table, \first+7*\step, s3, s4
.endm

pqlink_enter pqlink_kem_ntt
    addi s7, a0, 32
1:  pqlink_move lh, 32
    pqlink_layer8 forward, a1, 1
    pqlink_layer4 forward, a1, 2, 1
    pqlink_layer2 forward, a1, 4, 1
    pqlink_layer1 forward, a1, 8, 1
    pqlink_move sh, 32
    addi a0, a0, 2
    bne a0, s7, 1b

    addi a0, a0, -32
    addi s7, a0, 512
    mv s8, a1
    mv s9, a1
2:  pqlink_move lh, 2
    pqlink_layer8 forward, a1, 16
    pqlink_layer4 forward, s8, 32, 1
    pqlink_layer2 forward, s9, 64, 1
    pqlink_move sh, 2
    addi a1, a1, 4
    addi s8, s8, 8
    addi s9, s9, 16
    addi a0, a0, 32
    bne a0, s7, 2b
pqlink_end pqlink_kem_ntt

# Without the final scaling, for coefficients within q/2. The first pass leaves sums within 4q.
pqlink_enter pqlink_kem_inverse_butterflies
    addi s7, a0, 512
    mv s8, a1
    mv s9, a1
1:  pqlink_move lh, 2
    pqlink_layer2 inverse, s9, 127, -1
    pqlink_layer4 inverse, s8, 63, -1
    pqlink_layer8 inverse, a1, 31
    pqlink_move sh, 2
    addi a1, a1, -4
    addi s8, s8, -8
    addi s9, s9, -16
    addi a0, a0, 32
    bne a0, s7, 1b

    addi a1, a1, 64
    addi a0, a0, -512
    addi s7, a0, 32
2:  pqlink_move lh, 32
    pqlink_layer1 inverse, a1, 15, -1
    pqlink_layer2 inverse, a1, 7, -1
    pqlink_layer4 inverse, a1, 3, -1
    pqlink_layer8 inverse, a1, 1
    # Only the first has been a sum in every layer, and reaches 64q. Entry 0 of the table is one.
    lw s6, 0(a1)
    pqlink_times t0, t0
    pqlink_move sh, 32
    addi a0, a0, 2
    bne a0, s7, 2b
pqlink_end pqlink_kem_inverse_butterflies

pqlink_enter pqlink_dsa_ntt, 1
    addi s7, a0, 64
1:  pqlink_move lw, 64
    pqlink_layer8 forward, a1, 1
    pqlink_layer4 forward, a1, 2, 1
    pqlink_layer2 forward, a1, 4, 1
    pqlink_layer1 forward, a1, 8, 1
    pqlink_move sw, 64
    addi a0, a0, 4
    bne a0, s7, 1b

    addi a0, a0, -64
    addi s7, a0, 1024
    mv s8, a1
    mv s9, a1
    mv ra, a1
2:  pqlink_move lw, 4
    pqlink_layer8 forward, a1, 16
    pqlink_layer4 forward, s8, 32, 1
    pqlink_layer2 forward, s9, 64, 1
    pqlink_layer1 forward, ra, 128, 1
    pqlink_move sw, 4
    addi a1, a1, 4
    addi s8, s8, 8
    addi s9, s9, 16
    addi ra, ra, 32
    addi a0, a0, 64
    bne a0, s7, 2b
pqlink_end pqlink_dsa_ntt

# Without the scaling, for coefficients within q. Eight doublings of that just fit 32 bits.
pqlink_enter pqlink_dsa_inverse_butterflies, 1
    addi s7, a0, 1024
    mv s8, a1
    mv s9, a1
    mv ra, a1
1:  pqlink_move lw, 4
    pqlink_layer1 inverse, ra, 255, -1
    pqlink_layer2 inverse, s9, 127, -1
    pqlink_layer4 inverse, s8, 63, -1
    pqlink_layer8 inverse, a1, 31
    pqlink_move sw, 4
    addi a1, a1, -4
    addi s8, s8, -8
    addi s9, s9, -16
    addi ra, ra, -32
    addi a0, a0, 64
    bne a0, s7, 1b

    addi a1, a1, 64
    addi a0, a0, -1024
    addi s7, a0, 64
2:  pqlink_move lw, 64
    pqlink_layer1 inverse, a1, 15, -1
    pqlink_layer2 inverse, a1, 7, -1
    pqlink_layer4 inverse, a1, 3, -1
    pqlink_layer8 inverse, a1, 1
    pqlink_move sw, 64
    addi a0, a0, 4
    bne a0, s7, 2b
pqlink_end pqlink_dsa_inverse_butterflies

.irp name, enter, move, times, forward, inverse, group, pairs, layer8, layer4, layer2, layer1
    .purgem pqlink_\name
.endr
