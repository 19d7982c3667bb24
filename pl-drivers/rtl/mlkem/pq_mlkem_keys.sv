`default_nettype none

// Which slots hold a key, and the scrubber.
//
// Whenever the engine is idle the scrubber sweeps the memories, and zeroes every word that is not
// part of a resident key. Zeros then flow through the pipelines and flush those too. An operation
// interrupts the sweep and never waits for it.
module pq_mlkem_keys #(
    parameter int Slots = 9
) (
    input wire clk,
    input wire rst,
    input wire idle_i,

    input  wire  [Slots-1:0] erase_i,
    input  wire  [Slots-1:0] install_i,
    input  wire  [      2:0] install_k_i,
    output logic [Slots-1:0] resident_o,

    input  wire  [3:0] slot_i,
    output logic [2:0] slot_k_o,  // 0 for an empty slot

    output logic        scrub_o,
    output logic        scrub_store_o,
    output logic [12:0] scrub_addr_o,
    output logic        clean_o
);
  localparam int Words = (Slots + 2) * 512;
  // A sweep, and then time for the longest chain of pipelines to empty.
  localparam int CleanAfter = Words + 512;

  wire [2:0] k_of_slot[16], k_of_page[16];
  for (genvar slot = 0; slot < 16; slot++) begin : g_slot
    if (slot < Slots) begin : g_present
      logic [2:0] k;
      always_ff @(posedge clk) begin
        if (rst || erase_i[slot]) k <= '0;
        else if (install_i[slot]) k <= install_k_i;
      end
      assign k_of_slot[slot]  = k;
      assign resident_o[slot] = k != '0;
    end else begin : g_absent
      assign k_of_slot[slot] = '0;
    end
    assign k_of_page[(slot+2)%16] = k_of_slot[slot];
  end
  assign slot_k_o = k_of_slot[slot_i];

  logic [13:0] swept;
  assign clean_o = swept == 14'(CleanAfter);
  assign scrub_o = idle_i && !clean_o;

  // Below a short key there may be the remains of a longer one.
  wire [2:0] k = k_of_page[scrub_addr_o[12:9]];
  wire in_key = k != '0 && {1'b1, scrub_addr_o[8:0]} >= pq_mlkem_pkg::dk_addr(k);
  assign scrub_store_o = scrub_o && !in_key;

  // The sweep resumes where it stopped, so that short pauses add up.
  always_ff @(posedge clk) begin
    if (scrub_o) begin
      scrub_addr_o <= scrub_addr_o == 13'(Words - 1) ? '0 : scrub_addr_o + 13'd1;
      swept <= swept + 14'd1;
    end
    if (rst || !idle_i || erase_i != '0) swept <= '0;
    if (rst) scrub_addr_o <= '0;
  end
endmodule

`default_nettype wire
