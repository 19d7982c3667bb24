/* FLASH_START and RAM_START come from the build script. */
ENTRY(reset)

SECTIONS {
    .text FLASH_START : { KEEP(*(.boot)) *(.text .text.*) }
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) . = ALIGN(8); }
    DATA_IMAGE = .;
    .data RAM_START : AT(DATA_IMAGE) { *(.data .data.* .sdata .sdata.*) . = ALIGN(4); }
    DATA_END = .;
    .bss (NOLOAD) : { *(.bss .bss.* .sbss .sbss.*) . = ALIGN(4); }
    BSS_END = .;
    /DISCARD/ : { *(.ARM.exidx .ARM.exidx.* .eh_frame) }
}

FLASH_END = DATA_IMAGE + SIZEOF(.data);
STACK_TOP = RAM_START + 64K;
/* In no section, so that QEMU's loader leaves it alone at a reset. */
RETAINED = STACK_TOP;
/* What stands in for flash. The STM32F405 has 60K of it. */
SPARE = RETAINED + 4K;
