// Compresses a generated document at three levels, and expands it again.
#include <string.h>

#include "driver.h"
#include "zlib.h"

enum { DOCUMENT_SIZE = 1 << 19, WORDS = 4096, LONGEST_WORD = 12, WORDS_PER_LINE = 11, EXPANSIONS = 4 };

// As in prose, a few words are frequent and most are rare.
static void write_document(unsigned char *document, uint32_t *random) {
    static const char LETTERS[] = "eeeetttaaooiinnsshhrrdlcumwfgypbvk";
    static char words[WORDS][LONGEST_WORD + 1];
    memset(words, 0, sizeof words);
    for (int word = 0; word < WORDS; word++) {
        int length = 2 + next_random(random) % (LONGEST_WORD - 1);
        while (length--) words[word][length] = LETTERS[next_random(random) % (sizeof LETTERS - 1)];
    }
    for (size_t size = 0; size < DOCUMENT_SIZE;) {
        uint32_t vocabulary = WORDS >> next_random(random) % 10;
        const char *word = words[next_random(random) % vocabulary];
        while (*word && size < DOCUMENT_SIZE - 1) document[size++] = *word++;
        document[size++] = next_random(random) % WORDS_PER_LINE ? ' ' : '\n';
    }
}

int run(int repeats) {
    static const int LEVELS[] = {Z_BEST_SPEED, Z_DEFAULT_COMPRESSION, Z_BEST_COMPRESSION};
    static unsigned char document[DOCUMENT_SIZE], packed[DOCUMENT_SIZE], expanded[DOCUMENT_SIZE];
    uint32_t checksum = EMPTY_CHECKSUM, random = 1;
    while (repeats-- > 0) {
        write_document(document, &random);
        uLong expected = crc32(0, document, sizeof document);
        for (size_t level = 0; level < sizeof LEVELS / sizeof *LEVELS; level++) {
            uLongf packed_size = sizeof packed;
            require(compress2(packed, &packed_size, document, sizeof document, LEVELS[level]) == Z_OK);
            checksum = crc32(checksum, packed, packed_size);
            for (int expansion = 0; expansion < EXPANSIONS; expansion++) {
                uLongf size = sizeof expanded;
                require(uncompress(expanded, &size, packed, packed_size) == Z_OK);
                require(crc32(0, expanded, size) == expected);
            }
        }
    }
    return checksum;
}
