`default_nettype none

// One AES state and one round of logic (FIPS 197, 5.1). Byte 0 of a block is bits 127:120.
module pq_aes_lane (
    input wire clk_i,
    input wire enable_i,

    // Begins a block instead of running a round.
    input wire         load_i,
    input wire [127:0] block_i,
    input wire [127:0] first_key_i,

    input  wire  [127:0] round_key_i,
    // The state after SubBytes and ShiftRows: the last round but for its key.
    output logic [127:0] shifted_o
);
  logic [127:0] state_q, mixed;

  function automatic logic [7:0] xtime(input logic [7:0] b);
    xtime = {b[6:0], 1'b0} ^ (b[7] ? 8'h1b : 8'h00);
  endfunction

  for (genvar column = 0; column < 4; column++) begin : g_column
    for (genvar row = 0; row < 4; row++) begin : g_row
      localparam int Top = 127 - 32 * column;

      pq_aes_sbox u_sbox (
          .byte_i(state_q[127-32*((column+row)%4)-8*row-:8]),
          .byte_o(shifted_o[Top-8*row-:8])
      );

      wire [7:0] a = shifted_o[Top-8*row-:8];
      wire [7:0] b = shifted_o[Top-8*((row+1)%4)-:8];
      wire [7:0] c = shifted_o[Top-8*((row+2)%4)-:8];
      wire [7:0] d = shifted_o[Top-8*((row+3)%4)-:8];
      assign mixed[Top-8*row-:8] = xtime(a ^ b) ^ b ^ c ^ d;
    end
  end

  always_ff @(posedge clk_i) begin
    if (enable_i) state_q <= load_i ? block_i ^ first_key_i : mixed ^ round_key_i;
  end
endmodule

`default_nettype wire
