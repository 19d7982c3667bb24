ENTRY(reset)

SECTIONS {
    .text FLASH_START : { KEEP(*(.boot)) *(.text .text.*) }
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
    /* QEMU starts with zeroed RAM, so there is no start-up code, and no room for other data. */
    .bss RAM_START (NOLOAD) : { *(.bss .bss.* .sbss .sbss.*) }
    .data : { *(.data .data.* .sdata .sdata.*) }
    /DISCARD/ : { *(.ARM.exidx .ARM.exidx.* .eh_frame) }
}

STACK_TOP = RAM_START + 128K;
ASSERT(SIZEOF(.data) == 0, "nothing would initialise .data");
