@ Copying, clearing and comparing for the Cortex-M4, in place of the toolchain's. Those take 3 KB of
@ flash to keep every access aligned; this processor needs no such care, except in device memory.

.section .text.memory, "ax", %progbits

.macro function names:vararg
    .irp name, \names
    .global \name
    .type \name, %function
    .thumb_func
\name:
    .endr
.endm

@ r0: to, r1: from, r2: length. Copies backwards if `to` lies inside the source.
function __aeabi_memmove, __aeabi_memmove4, __aeabi_memmove8
    subs r3, r0, r1
    cmp r3, r2
    bhs 2f
1:  subs r2, #1
    ldrb r3, [r1, r2]
    strb r3, [r0, r2]
    bne 1b
    bx lr
1:  ldr r3, [r1], #4
    ldr r12, [r1], #4
    str r3, [r0], #4
    str r12, [r0], #4
function __aeabi_memcpy, __aeabi_memcpy4, __aeabi_memcpy8
2:  subs r2, #8
    bhs 1b
    adds r2, #8
    cbz r2, 4f
3:  ldrb r3, [r1], #1
    strb r3, [r0], #1
    subs r2, #1
    bne 3b
4:  bx lr

@ r0: to, r1: length.
function __aeabi_memclr, __aeabi_memclr4, __aeabi_memclr8
    movs r2, #0
@ r2: the byte.
function __aeabi_memset, __aeabi_memset4, __aeabi_memset8
    bfi r2, r2, #8, #8
    bfi r2, r2, #16, #16
    b 2f
1:  .irp offset, 0, 4, 8, 12, 16, 20, 24, 28
    str r2, [r0, #\offset]
    .endr
    adds r0, #32
2:  subs r1, #32
    bhs 1b
    adds r1, #32
    cbz r1, 4f
3:  subs r1, #1
    strb r2, [r0, r1]
    bne 3b
4:  bx lr

@ r0, r1: the two arrays, r2: their length.
function memcmp
    movs r3, #0
1:  cbz r2, 2f
    subs r2, #1
    ldrb r3, [r0], #1
    ldrb r12, [r1], #1
    subs r3, r3, r12
    beq 1b
2:  mov r0, r3
    bx lr

.purgem function
.text
