`default_nettype none

// The constants of FIPS 203, and the names that the ML-KEM core's modules share.
//
// A polynomial moves as 128 pairs, one a cycle: pair n is {f[2n+1], f[2n]}, 12 bits each, always
// reduced. Byte strings move as little-endian 64-bit words.
package pq_mlkem_pkg;
  localparam int Q = 3329;

  localparam logic [1:0] OpKeyGen = 2'd0, OpLoad = 2'd1, OpEncaps = 2'd2, OpDecaps = 2'd3;

  // Word addresses in the store. The lower half is scratch space.
  localparam logic [9:0] Ciphertext = 10'd0;
  localparam logic [9:0] Message = 10'd200;  // m, or KeyGen's d
  localparam logic [9:0] Secret = 10'd204;  // K
  localparam logic [9:0] Coins = 10'd208;  // r, or KeyGen's sigma
  localparam logic [9:0] Noise = 10'd224;  // PRF(Coins, N) is at Noise + 32 N
  // The upper half is the operation's key. Its vectors end at Rho whatever k is, so that ek and
  // dk = s | ek | H(ek) | z are each one run of words.
  localparam logic [9:0] Rho = 10'd896;
  localparam logic [9:0] EkHash = 10'd900;
  localparam logic [9:0] Z = 10'd904;
  localparam logic [9:0] Everything = 10'h3ff;  // a frontier beyond every address

  // What the store does with a word.
  localparam logic [1:0] Write = 2'd0, Compare = 2'd1, WriteIfDiffered = 2'd2;

  // Where the decoder sends a polynomial.
  localparam logic [1:0] ToNtt = 2'd0, ToOperands = 2'd1, ToAddends = 2'd2, ToMessages = 2'd3;

  // Picks a value by parameter set. Sizes written this way are tables, not multipliers.
  function automatic logic [9:0] by_set(input logic [2:0] k, input logic [9:0] for512,
                                        input logic [9:0] for768, input logic [9:0] for1024);
    by_set = k == 3'd2 ? for512 : k == 3'd3 ? for768 : for1024;
  endfunction

  // Section 8, table 2.
  function automatic logic [3:0] du(input logic [2:0] k);
    du = k == 3'd4 ? 4'd11 : 4'd10;
  endfunction

  function automatic logic [3:0] dv(input logic [2:0] k);
    dv = k == 3'd4 ? 4'd5 : 4'd4;
  endfunction

  // Section 8, table 3, in words.
  function automatic logic [9:0] ek_words(input logic [2:0] k);
    ek_words = by_set(k, 10'd100, 10'd148, 10'd196);
  endfunction

  function automatic logic [9:0] dk_words(input logic [2:0] k);
    dk_words = by_set(k, 10'd204, 10'd300, 10'd396);
  endfunction

  function automatic logic [9:0] ciphertext_words(input logic [2:0] k);
    ciphertext_words = by_set(k, 10'd96, 10'd136, 10'd196);
  endfunction

  function automatic logic [9:0] ek_addr(input logic [2:0] k);
    ek_addr = by_set(k, Rho - 10'd96, Rho - 10'd144, Rho - 10'd192);
  endfunction

  function automatic logic [9:0] dk_addr(input logic [2:0] k);
    dk_addr = by_set(k, Rho - 10'd192, Rho - 10'd288, Rho - 10'd384);
  endfunction

  function automatic logic [9:0] u_addr(input logic [2:0] k, input logic [3:0] i);
    u_addr = Ciphertext + 10'(i) * 10'd40 + (k == 3'd4 ? {4'd0, i, 2'd0} : 10'd0);
  endfunction

  function automatic logic [9:0] v_addr(input logic [2:0] k);
    v_addr = by_set(k, Ciphertext + 10'd80, Ciphertext + 10'd120, Ciphertext + 10'd176);
  endfunction

  // x mod q, for x < 2 q.
  function automatic logic [11:0] fold(input logic [12:0] x);
    logic [12:0] less;
    less = x - 13'(Q);
    fold = less[12] ? x[11:0] : less[11:0];
  endfunction

  function automatic logic [11:0] add(input logic [11:0] a, input logic [11:0] b);
    add = fold({1'b0, a} + {1'b0, b});
  endfunction

  function automatic logic [11:0] subtract(input logic [11:0] a, input logic [11:0] b);
    logic [12:0] difference;
    difference = {1'b0, a} - {1'b0, b};
    subtract   = difference[11:0] + (difference[12] ? 12'(Q) : 12'd0);
  endfunction

  // 17 to the power BitRev7(i), mod q (section 4.3). For constants only.
  function automatic integer zeta(input integer i);
    integer place;
    zeta = 1;
    for (place = 0; place < 7; place = place + 1) begin
      zeta = zeta * zeta % Q;
      if ((i >> place) % 2 == 1) zeta = zeta * 17 % Q;
    end
  endfunction
endpackage

`default_nettype wire
