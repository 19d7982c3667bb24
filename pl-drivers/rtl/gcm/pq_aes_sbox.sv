`default_nettype none

// The AES S-box, as logic: its delay does not depend on the data.
module pq_aes_sbox (
    input  wire  [7:0] byte_i,
    output logic [7:0] byte_o
);
  logic [31:0] entries;

  for (genvar q = 0; q < 4; q++) begin : g_quarter
    pq_aes_sbox_quarter #(.Quarter(q)) u_quarter (
        .index_i(byte_i[5:0]),
        .entry_o(entries[8*q+:8])
    );
  end

  assign byte_o = entries[{byte_i[7:6], 3'b000}+:8];
endmodule

`default_nettype wire
