`default_nettype none

// The sum of six field elements: one LUT6 a bit, as in pq_gcm_products.
module pq_gcm_sum (
    input  wire  [767:0] terms_i,
    output logic [127:0] sum_o
);
  assign sum_o = terms_i[127:0] ^ terms_i[255:128] ^ terms_i[383:256]
      ^ terms_i[511:384] ^ terms_i[639:512] ^ terms_i[767:640];
endmodule

`default_nettype wire
