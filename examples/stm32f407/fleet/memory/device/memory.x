/* The active slot. See src/bin/flash/mod.rs. */
MEMORY
{
  FLASH : ORIGIN = 0x08020000, LENGTH = 256K
  RAM : ORIGIN = 0x20000000, LENGTH = 128K
}
