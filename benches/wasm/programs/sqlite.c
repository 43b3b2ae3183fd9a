// Runs sqlite.sql, which the build passes as SCRIPT, on a new database in memory each time.
#include <string.h>

#include "driver.h"
#include "sqlite3.h"

static int no_randomness(sqlite3_vfs *system, int size, char *bytes) {
    memset(bytes, 0, size);
    return size;
}

// SQLite needs a file system to be registered, though it opens no file here.
int sqlite3_os_init(void) {
    static sqlite3_vfs system = {
        .iVersion = 1, .szOsFile = sizeof(sqlite3_file), .zName = "none", .xRandomness = no_randomness};
    return sqlite3_vfs_register(&system, 1);
}

int sqlite3_os_end(void) { return SQLITE_OK; }

static int add_row(void *context, int columns, char **values, char **names) {
    uint32_t *checksum = context;
    for (int column = 0; column < columns; column++) {
        if (values[column]) *checksum = add_to_checksum(*checksum, values[column], strlen(values[column]));
    }
    return SQLITE_OK;
}

int run(int repeats) {
    uint32_t checksum = EMPTY_CHECKSUM;
    while (repeats-- > 0) {
        sqlite3 *database;
        require(sqlite3_open(":memory:", &database) == SQLITE_OK);
        require(sqlite3_exec(database, SCRIPT, add_row, &checksum, NULL) == SQLITE_OK);
        require(sqlite3_close(database) == SQLITE_OK);
    }
    return checksum;
}
