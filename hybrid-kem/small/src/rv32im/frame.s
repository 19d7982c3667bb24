# A routine in a section of its own, so that the linker can drop it. It may use every register but sp, gp and
# tp, and the three words from 52(sp).

.macro pqlink_saved op
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
        \op s\n, 4 * \n(sp)
    .endr
    \op ra, 48(sp)
.endm

.macro pqlink_function name
    .section .text.\name, "ax", @progbits
    .p2align 2
    .global \name
    .hidden \name
    .type \name, @function
\name:
    addi sp, sp, -64
    pqlink_saved sw
.endm

.macro pqlink_end name
    pqlink_saved lw
    addi sp, sp, 64
    ret
    .size \name, . - \name
.endm
