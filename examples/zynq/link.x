/* Three 2 MiB blocks of DDR, which the start-up code in src/soc maps. The stack lies at the foot of its block and
   the block below is unmapped, so an overflow faults. */
MEMORY {
    CODE     (rx) : ORIGIN = 0x200000, LENGTH = 2M
    DATA     (rw) : ORIGIN = 0x600000, LENGTH = 2M
    /* Its first page is the provisioning area, which no section may cover. */
    UNCACHED (rw) : ORIGIN = 0x801000, LENGTH = 2M - 4K
}

ENTRY(reset)

SECTIONS {
    .text : { CODE_START = .; KEEP(*(.boot)) *(.text .text.*) } > CODE
    .rodata : { *(.rodata .rodata.*) *(.got .got.*) CODE_END = .; } > CODE
    .stack (NOLOAD) : { STACK_END = .; . += 512K; STACK_TOP = .; } > DATA
    .data : { *(.data .data.*) . = ALIGN(16); DATA_END = .; } > DATA
    .bss (NOLOAD) : { *(.bss .bss.*) . = ALIGN(16); BSS_END = .; } > DATA
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .ARM.exidx .ARM.exidx.*) }
}

DMA_START = ORIGIN(UNCACHED);
DMA_END = ORIGIN(UNCACHED) + LENGTH(UNCACHED);
