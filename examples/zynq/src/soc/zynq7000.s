// From the FSBL to the program's `main` in supervisor mode, with the MMU and both caches on and
// interrupts masked. The FSBL hands over in the secure state, with the MMU off, the caches clean and
// off, and the L2's latencies set.
.section .boot, "ax"
.arm
.global reset
reset:
    cpsid if, #0x13
    mrc p15, 0, r0, c0, c0, 5   // MPIDR.
    tst r0, #3
    beq 2f
1:  wfe                         // Only core 0 runs.
    b 1b

2:  ldr r0, =vectors
    mcr p15, 0, r0, c12, c0, 0  // VBAR.
    mov r0, #0
    mcr p15, 0, r0, c8, c7, 0   // TLBIALL.
    mcr p15, 0, r0, c7, c5, 0   // ICIALLU.
    mcr p15, 0, r0, c7, c5, 6   // BPIALL.
    mcr p15, 0, r0, c2, c0, 2   // TTBCR: short descriptors, through TTBR0 alone.
3:  mcr p15, 0, r0, c7, c6, 2   // DCISW, on 4 ways in bits 31:30 and 256 sets in bits 12:5.
    adds r0, r0, #1 << 30
    bcc 3b
    add r0, r0, #1 << 5
    cmp r0, #256 << 5
    blo 3b
    dsb sy

    ldr r1, =0xf8f02000         // The L2 controller. If it is off, empty its eight ways and start it.
    ldr r0, [r1, #0x100]
    tst r0, #1
    bne 5f
    mov r0, #0xff
    str r0, [r1, #0x77c]
4:  ldr r0, [r1, #0x77c]
    tst r0, #0xff
    bne 4b
    str r0, [r1, #0x730]
    mov r0, #1
    str r0, [r1, #0x100]

5:  mov r0, #1
    mcr p15, 0, r0, c3, c0, 0   // DACR: domain 0 obeys the table's rights.
    ldr r1, =0xf8f00208         // Start the global timer, with no prescaler.
    str r0, [r1]
    ldr r0, =megabytes
    mcr p15, 0, r0, c2, c0, 0   // TTBR0.
    dsb sy
    isb
    ldr r0, =0x00c5187d         // SCTLR: its reserved ones, the MMU, both caches and branch prediction.
    mcr p15, 0, r0, c1, c0, 0
    isb

    ldr r0, =DATA_END           // Clear .bss.
    ldr r1, =BSS_END
    mov r2, #0
6:  cmp r0, r1
    strlo r2, [r0], #4
    blo 6b
    ldr r0, =STACK_END          // Paint the stack, so that its peak can be read.
    ldr r1, =STACK_TOP
    ldr r2, ={paint}
7:  str r2, [r0], #4
    cmp r0, r1
    blo 7b
    mov sp, r1
    b main

trap:
    ldr sp, =STACK_TOP          // The old stack may be the cause.
    mrs r0, cpsr                // The mode tells which exception it was.
    and r0, r0, #0x1f
    mov r1, lr
    mrc p15, 0, r2, c6, c0, 0   // DFAR.
    b {fault}
.ltorg

.p2align 5
vectors:
.rept 8
    b trap
.endr

// An identity map. A section is 0x402 (valid, privileged), its type and its rights. With no type it
// is strongly ordered.
.equ WRITE_BACK, 0x100c
.equ DEVICE, 1 << 2
.equ NO_EXECUTE, 1 << 4
.equ READ_ONLY, 1 << 15
.macro map first, count, attributes
    .org megabytes + 4 * \first
    .set next, \first
    .rept \count
        .word (next << 20) + 0x402 + \attributes
        .set next, next + 1
    .endr
.endm
.p2align 14
megabytes:
    map 0x002, 2, WRITE_BACK+READ_ONLY
    map 0x006, 2, WRITE_BACK+NO_EXECUTE
    map 0x008, 2, NO_EXECUTE
    map 0x400, 1, DEVICE+NO_EXECUTE     // The PL.
    map 0xe00, 1, DEVICE+NO_EXECUTE     // The UARTs and the GEMs.
    map 0xf80, 1, DEVICE+NO_EXECUTE     // The clocks.
    map 0xf8f, 1, NO_EXECUTE            // The timers, the GIC and the L2 controller.
    .org megabytes + 4 * 4096
