`default_nettype none

// The sum of three rows of a carry-less product. Each output bit fills one LUT6, and the module
// boundary keeps a mapper from spreading it over more.
module pq_gcm_products (
    input  wire  [  2:0] bits_i,
    input  wire  [383:0] rows_i,
    output logic [127:0] sum_o
);
  assign sum_o = {128{bits_i[0]}} & rows_i[127:0]
      ^ {128{bits_i[1]}} & rows_i[255:128]
      ^ {128{bits_i[2]}} & rows_i[383:256];
endmodule

`default_nettype wire
