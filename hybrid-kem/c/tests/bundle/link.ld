/* The command line defines code_start and ram_start. */
SECTIONS {
    .text code_start : { KEEP(*(.start)) *(.text*) *(.rodata* .srodata*) }
    .data ram_start : { *(.data* .sdata* .bss* .sbss*) }
    /DISCARD/ : { *(.ARM.exidx*) *(.ARM.extab*) *(.eh_frame*) }
}
stack_top = ram_start + 64K;
