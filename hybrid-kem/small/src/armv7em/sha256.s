@ SHA-256's compression function (FIPS 180-4, section 6.2.2), as in portable/sha256.rs.

@ Step 3. r0 points to K and r1 to W. \bc holds b ^ c, and \ab is left with the next round's.
.macro pqlink_round a, b, c, d, e, f, g, h, ab, bc
    ldm r0!, {r2}
    ldm r1!, {r3}
    add \h, r2
    add \h, r3
    eor r2, \f, \g
    ands r2, \e
    eors r2, \g
    add \h, r2
    eor r2, \e, \e, ror #5
    eor r2, r2, \e, ror #19
    add \h, \h, r2, ror #6
    add \d, \h
    eor r2, \a, \a, ror #11
    eor r2, r2, \a, ror #20
    add \h, \h, r2, ror #2
    eor \ab, \a, \b
    and r2, \ab, \bc
    eors r2, \b
    add \h, r2
.endm

@ r0: the state, r1: the block at any alignment, r2: the table of constants.
pqlink_function pqlink_sha256_compress
    push {r0, r4-r11, lr}
    sub sp, #256

    @ Step 1: the message schedule, on the stack.
    mov r3, sp
    add r8, sp, #64
1:  ldr r4, [r1], #4
    rev r4, r4
    stm r3!, {r4}
    cmp r3, r8
    bne 1b
    mov r1, sp
    add r8, sp, #192
1:  ldm r1!, {r6}
    ldr r4, [r1]
    ldr r7, [r1, #32]
    ldr r5, [r1, #52]
    add r6, r7
    eor r7, r4, r4, ror #11
    lsrs r4, #3
    eor r4, r4, r7, ror #7
    add r6, r4
    eor r7, r5, r5, ror #2
    lsrs r5, #10
    eor r5, r5, r7, ror #17
    add r6, r5
    str r6, [r1, #60]
    cmp r1, r8
    bne 1b

    ldm r0, {r4-r11}
    mov r0, r2
    mov r1, sp
    eor r12, r5, r6
1:  pqlink_round r4, r5, r6, r7, r8, r9, r10, r11, lr, r12
    pqlink_round r11, r4, r5, r6, r7, r8, r9, r10, r12, lr
    pqlink_round r10, r11, r4, r5, r6, r7, r8, r9, lr, r12
    pqlink_round r9, r10, r11, r4, r5, r6, r7, r8, r12, lr
    pqlink_round r8, r9, r10, r11, r4, r5, r6, r7, lr, r12
    pqlink_round r7, r8, r9, r10, r11, r4, r5, r6, r12, lr
    pqlink_round r6, r7, r8, r9, r10, r11, r4, r5, lr, r12
    pqlink_round r5, r6, r7, r8, r9, r10, r11, r4, r12, lr
    add r2, sp, #256
    cmp r1, r2
    bne 1b

    @ Step 4. r1 has come to the saved address of the state.
    ldr r0, [r1]
    .macro pqlink_add_four a, b, c, d
    ldm r0, {r2, r3, r12, lr}
    add \a, r2
    add \b, r3
    add \c, r12
    add \d, lr
    stm r0!, {\a, \b, \c, \d}
    .endm
    pqlink_add_four r4, r5, r6, r7
    pqlink_add_four r8, r9, r10, r11

    @ The schedule begins with the block, which may be a key.
    .irp zero, r2, r3, r4, r5
    movs \zero, #0
    .endr
1:  stmdb r1!, {r2-r5}
    cmp r1, sp
    bne 1b
    add sp, #260
    pop {r4-r11, pc}
pqlink_end pqlink_sha256_compress

.purgem pqlink_round
.purgem pqlink_add_four
