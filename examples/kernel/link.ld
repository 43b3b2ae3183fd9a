/* Each part has large pages of its own, so that each gets its own permissions. See memory.rs. */
ENTRY(start)

SECTIONS {
    . = 2M;
    .text : { *(.text .text.*) }
    . = 4M;
    .note.pvh : { KEEP(*(.note.pvh)) }
    .rodata : { *(.rodata .rodata.* .data.rel.ro .data.rel.ro.* .got .got.*) }
    . = 6M;
    .data : { *(.data .data.*) }
    .bss : { *(.bss .bss.*) }
    ASSERT(. <= 8M, "the data has outgrown its page")
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .gcc_except_table*) }
}
