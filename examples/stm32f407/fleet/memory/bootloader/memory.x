/* Sector 0. See src/bin/flash/mod.rs. */
MEMORY
{
  FLASH : ORIGIN = 0x08000000, LENGTH = 16K
  RAM : ORIGIN = 0x20000000, LENGTH = 128K
}
