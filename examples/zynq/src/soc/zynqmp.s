// From any exception level to the program's `main` at EL1, with the MMU and caches on and interrupts masked.
// The loader hands over with the MMU off and the caches clean, as the FSBL and U-Boot's bootm do.
.section .boot, "ax"
.global reset
reset:
    msr daifset, #15
    mrs x0, mpidr_el1
    tst x0, #0xff
    b.eq 2f
1:  wfe                         // Only core 0 runs.
    b 1b

2:  ldr x0, =0x30d00800         // SCTLR_EL1: its reserved ones, and everything off.
    msr sctlr_el1, x0
    adr x1, 4f
    mov x2, #0x3c5              // SPSR: EL1 on its own stack, everything masked.
    mrs x0, currentel
    cmp x0, #2 << 2
    b.lo 4f
    b.eq 3f
    msr cptr_el3, xzr           // From the FSBL, at EL3. Trap no floating point.
    mov x0, #0x430              // SCR_EL3: a secure, 64-bit EL1.
    msr scr_el3, x0
    msr cntvoff_el2, xzr
    msr elr_el3, x1
    msr spsr_el3, x2
    eret
3:  mov x0, #0x33ff             // From trusted firmware, at EL2. The same there.
    msr cptr_el2, x0
    mov x0, #1 << 31            // HCR_EL2: a 64-bit EL1.
    msr hcr_el2, x0
    msr cntvoff_el2, xzr
    msr elr_el2, x1
    msr spsr_el2, x2
    eret

4:  mov x0, #3 << 20            // CPACR_EL1: floating point, and with it the AES instructions.
    msr cpacr_el1, x0
    ldr x0, =vectors
    msr vbar_el1, x0
    ldr x0, =0x44ff00           // MAIR_EL1: 0 device, 1 write-back, 2 uncached.
    msr mair_el1, x0
    ldr x0, =0x80803520         // TCR_EL1: 4 GiB through TTBR0 alone, 4 KiB granule.
    msr tcr_el1, x0
    ldr x0, =gigabytes
    msr ttbr0_el1, x0
    tlbi vmalle1
    ic iallu
    dsb sy
    isb
    ldr x0, =0x30d0180d         // SCTLR_EL1: the MMU, both caches and the stack alignment check.
    msr sctlr_el1, x0
    isb

    ldr x0, =DATA_END           // Clear .bss.
    ldr x1, =BSS_END
5:  cmp x0, x1
    b.hs 6f
    stp xzr, xzr, [x0], #16
    b 5b
6:  ldr x0, =STACK_END          // Paint the stack, so that its peak can be read.
    ldr x1, =STACK_TOP
    mov x2, #{paint}
7:  stp x2, x2, [x0], #16
    cmp x0, x1
    b.lo 7b
    mov sp, x1
    b main

trap:
    ldr x0, =STACK_TOP          // The old stack may be the cause.
    mov sp, x0
    mrs x0, esr_el1
    mrs x1, elr_el1
    mrs x2, far_el1
    b {fault}
.ltorg

// The target's own memcpy copies misaligned data, such as a record's, a byte at a time, because it
// must work with the MMU off. Here all memory is normal by the time that Rust runs.
.global memcpy
memcpy:
    mov x3, x0
    b 2f
1:  ldp x4, x5, [x1], #16
    stp x4, x5, [x3], #16
2:  subs x2, x2, #16
    b.hs 1b
    adds x2, x2, #16
    b.eq 4f
3:  ldrb w4, [x1], #1
    strb w4, [x3], #1
    subs x2, x2, #1
    b.ne 3b
4:  ret

.p2align 11
vectors:
.rept 16
    b trap
    .p2align 7
.endr

// An identity map. A block is 0x401 (valid, accessed), its MAIR index << 2, and its rights.
.equ NO_EXECUTE, 3 << 53
.equ READ_ONLY, 1 << 7
.equ SHARED, 3 << 8
.p2align 12
first_gigabyte:
    .quad 0
    .quad 0x200401 + (1 << 2) + SHARED + READ_ONLY
    .quad 0
    .quad 0x600401 + (1 << 2) + SHARED + NO_EXECUTE
    .quad 0x800401 + (2 << 2) + SHARED + NO_EXECUTE
    .zero 4096 - 5 * 8
gigabytes:
    .quad first_gigabyte + 3
    .quad 0
    .quad 0x80000401 + NO_EXECUTE   // The PL.
    .quad 0xc0000401 + NO_EXECUTE   // The peripherals.
