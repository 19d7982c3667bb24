`default_nettype none

// GHASH, a 32-bit word a cycle: algorithm 1 of SP 800-38D, 6.3, with 32 of its steps unrolled.
// Bit 127 of a block is the coefficient of x^0.
module pq_gcm_ghash (
    input wire clk_i,
    input wire clear_i,

    // H arrives as four words, at least two cycles before the first word of data.
    input wire        key_valid_i,
    input wire [31:0] key_word_i,

    // Data arrives in whole blocks, index_i counting the words of each.
    input wire        valid_i,
    input wire [31:0] word_i,
    input wire [ 1:0] index_i,

    // Word index_i of the hash so far, from the second cycle after the last word of data.
    output logic [31:0] digest_o
);
  logic valid_q;
  logic [31:0] word_q;
  logic [1:0] index_q;
  logic midway_q;  // some of a block has been absorbed
  logic [127:0] h_q, v_q, y_q, z_q;

  wire [1:0] index = valid_q ? index_q : index_i;
  wire block_end = valid_q && &index_q;
  assign digest_o = y_q[{~index, 5'd0}+:32];
  wire [31:0] digit = word_q ^ digest_o;

  // Row i is V * x^i.
  logic [127:0] rows[33]  /* verilator split_var */;
  assign rows[0] = v_q;
  for (genvar i = 0; i < 32; i++) begin : g_row
    assign rows[i+1] = rows[i] >> 1 ^ {rows[i][0] ? 8'he1 : 8'h00, 120'd0};
  end

  logic [1279:0] products;
  for (genvar i = 0; i < 10; i++) begin : g_products
    pq_gcm_products u_products (
        .bits_i(digit[31-3*i-:3]),
        .rows_i({rows[3*i], rows[3*i+1], rows[3*i+2]}),
        .sum_o (products[128*i+:128])
    );
  end

  logic [127:0] rest, half, z_d;
  pq_gcm_products u_rest (
      .bits_i({digit[1:0], 1'b1}),
      .rows_i({rows[30], rows[31], z_q}),
      .sum_o (rest)
  );
  pq_gcm_sum u_half (
      .terms_i(products[767:0]),
      .sum_o  (half)
  );
  pq_gcm_sum u_whole (
      .terms_i({products[1279:768], half, rest}),
      .sum_o  (z_d)
  );

  always_ff @(posedge clk_i) begin
    valid_q <= valid_i && !clear_i;
    word_q  <= word_i;
    index_q <= index_i;

    if (clear_i) h_q <= '0;
    else if (key_valid_i) h_q <= {h_q[95:0], key_word_i};

    if (clear_i || block_end) midway_q <= 1'b0;
    else if (valid_q) midway_q <= 1'b1;

    if (valid_q || !midway_q) v_q <= valid_q && !block_end ? rows[32] : h_q;

    if (clear_i || block_end) z_q <= '0;
    else if (valid_q) z_q <= z_d;

    if (clear_i) y_q <= '0;
    else if (block_end) y_q <= z_d;
  end
endmodule

`default_nettype wire
