@ Moves bytes into and out of the state of keccak.s, whose lanes are split into even and odd bits.

@ Exchanges the bits of \b under \mask with those of \a that lie \n places higher. Clobbers r12.
.macro pqlink_exchange a, b, n, mask
    eor r12, \b, \a, lsr #\n
    and r12, r12, #\mask
    eor \b, \b, r12
    eor \a, \a, r12, lsl #\n
.endm

@ Turns r1 from the first lane's number into its entry of the table, and r3 from a count into
@ the entry to stop at.
.macro pqlink_lane_range
    movw r12, #:lower16:.Lkeccak_lanes
    movt r12, #:upper16:.Lkeccak_lanes
    add r1, r12, r1, lsl #2
    add r3, r1, r3, lsl #2
.endm

@ r0: the state, r1: the first lane, r2: input at any alignment, r3: lanes, at least one.
pqlink_function pqlink_keccak_xor_lanes
    push {r4-r6, lr}
    pqlink_lane_range
1:  ldr r6, [r2], #4
    ldr r5, [r2], #4
    @ Each exchange swaps one bit of a bit's index with the choice of word. All five rotate the
    @ index by one place, which sorts the even bits into r4 and the odd bits into r5.
    pkhbt r4, r6, r5, lsl #16
    pkhtb r5, r5, r6, asr #16
    pqlink_exchange r4, r5, 8, 0x00ff00ff
    pqlink_exchange r4, r5, 4, 0x0f0f0f0f
    pqlink_exchange r4, r5, 2, 0x33333333
    pqlink_exchange r4, r5, 1, 0x55555555
    .irp half, r4, r5
    ldrb r6, [r1, #2]
    ldrb r12, [r1], #1
    ldr lr, [r0, r12]
    negs r6, r6
    rors \half, r6
    eor lr, lr, \half
    str lr, [r0, r12]
    .endr
    adds r1, #2
    cmp r1, r3
    bne 1b
    pop {r4-r6, pc}
pqlink_end pqlink_keccak_xor_lanes

@ r0: the state, r1: the first lane, r2: output at any alignment, r3: lanes, at least one.
pqlink_function pqlink_keccak_read_lanes
    push {r4-r6, lr}
    pqlink_lane_range
1:  ldrb r5, [r1, #1]
    ldrb r6, [r1, #2]
    ldrb lr, [r1, #3]
    ldrb r4, [r1], #4
    ldr r5, [r0, r5]
    ldr r4, [r0, r4]
    ror r4, r4, r6
    ror r5, r5, lr
    pqlink_exchange r4, r5, 1, 0x55555555
    pqlink_exchange r4, r5, 2, 0x33333333
    pqlink_exchange r4, r5, 4, 0x0f0f0f0f
    pqlink_exchange r4, r5, 8, 0x00ff00ff
    pkhbt r6, r4, r5, lsl #16
    pkhtb r5, r5, r4, asr #16
    str r6, [r2], #4
    str r5, [r2], #4
    cmp r1, r3
    bne 1b
    pop {r4-r6, pc}
pqlink_end pqlink_keccak_read_lanes

.purgem pqlink_exchange
.purgem pqlink_lane_range
