/* wolfSSL as a Cortex-M4 DTLS 1.3 client with MLKEM512 and ChaCha20-Poly1305, and little else.
 * WITH_CHAIN adds ML-DSA-44 certificates in place of the PSK. LEAST_RAM adds the options by which
 * ML-KEM takes less memory and more time. Its assembly is used either way.
 */
#define SINGLE_THREADED
#define NO_FILESYSTEM
#define NO_WRITEV
#define NO_ERROR_STRINGS
#define WOLFSSL_USER_IO
#define WOLFSSL_NO_SOCK
#define WOLFSSL_IGNORE_FILE_WARN
#define SIZEOF_LONG_LONG 8
#define XMALLOC_USER
#define USER_TICKS
#define WC_NO_HASHDRBG
#define CUSTOM_RAND_GENERATE_BLOCK host_noise
#define XTIME host_time
#ifndef __ASSEMBLER__
#include <time.h>
int host_noise(unsigned char *out, unsigned len);
time_t host_time(time_t *out);
#endif

#define WOLFSSL_TLS13
#define WOLFSSL_DTLS
#define WOLFSSL_DTLS13
#define WOLFSSL_DTLS_CH_FRAG
#define WOLFSSL_DTLS_MTU
#define WOLFSSL_NO_TLS12
#define NO_OLD_TLS
#define NO_WOLFSSL_SERVER
#define HAVE_TLS_EXTENSIONS
#define HAVE_SUPPORTED_CURVES
#define HAVE_HKDF
#define HAVE_CHACHA
#define HAVE_POLY1305
#define HAVE_ONE_TIME_AUTH
#define WOLFSSL_SHA3
#define WOLFSSL_SHAKE128
#define WOLFSSL_SHAKE256
#define WOLFSSL_HAVE_MLKEM
#define WOLFSSL_NO_ML_KEM_768
#define WOLFSSL_NO_ML_KEM_1024
/* Its DTLS 1.3 does not compile without AES, which these handshakes never use. */
#define HAVE_AESGCM
#define GCM_SMALL
#define WOLFSSL_AES_DIRECT
#define NO_AES_192
#define NO_AES_256
#define NO_AES_CBC
#define NO_DES3
#define NO_DH
#define NO_DSA
#define NO_MD4
#define NO_MD5
#define NO_PWDBASED
#define NO_RC4
#define NO_RSA
#define NO_SHA

#define WOLFSSL_ARMASM
#define WOLFSSL_ARMASM_THUMB2
#define WOLFSSL_ARMASM_NO_HW_CRYPTO
#define WOLFSSL_ARMASM_NO_NEON
#define WOLFSSL_ARM_ARCH 7

#define NO_SESSION_CACHE
#define NO_CLIENT_CACHE
#define WOLFSSL_SMALL_STACK
#define WOLFSSL_MLKEM_DYNAMIC_KEYS
#ifdef LEAST_RAM
#define WOLFSSL_MLKEM_MAKEKEY_SMALL_MEM
#define WOLFSSL_MLKEM_ENCAPSULATE_SMALL_MEM
#endif

#ifdef WITH_CHAIN
#define NO_PSK
#define WOLFSSL_SP_MATH_ALL
#define WOLFSSL_SP_SMALL
#define HAVE_SNI
#define WOLFSSL_ASN_TEMPLATE
#define WOLFSSL_SMALL_CERT_VERIFY
#define WOLFSSL_HAVE_MLDSA
#define WOLFSSL_NO_ML_DSA_65
#define WOLFSSL_NO_ML_DSA_87
#define WOLFSSL_MLDSA_VERIFY_ONLY
#define WOLFSSL_MLDSA_VERIFY_SMALL_MEM
#define WOLFSSL_MLDSA_DYNAMIC_KEYS
#else
#define NO_BIG_INT
#define NO_CERTS
#define NO_ASN
#define NO_CODING
#endif
