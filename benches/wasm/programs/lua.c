// Runs lua.lua, which the build passes as SCRIPT, in a new interpreter each time.
#include <stdio.h>
#include <time.h>

#include "driver.h"
#include "lauxlib.h"
#include "lualib.h"

// Lua seeds its hashing, sorting and random numbers from the clocks: every run must do the same work.
time_t time(time_t *unused) { return 0; }
clock_t clock(void) { return 0; }

// The C library's would have the module ask its host for folders as it starts.
FILE *fopen(const char *path, const char *mode) { return NULL; }
FILE *freopen(const char *path, const char *mode, FILE *file) { return NULL; }

int run(int repeats) {
    uint32_t checksum = EMPTY_CHECKSUM;
    while (repeats-- > 0) {
        lua_State *lua = luaL_newstate();
        require(lua != NULL);
        luaL_requiref(lua, LUA_GNAME, luaopen_base, 1);
        luaL_requiref(lua, LUA_MATHLIBNAME, luaopen_math, 1);
        luaL_requiref(lua, LUA_STRLIBNAME, luaopen_string, 1);
        luaL_requiref(lua, LUA_TABLIBNAME, luaopen_table, 1);
        require(luaL_dostring(lua, SCRIPT) == LUA_OK);
        size_t size;
        const char *result = luaL_checklstring(lua, -1, &size);
        checksum = add_to_checksum(checksum, result, size);
        lua_close(lua);
    }
    return checksum;
}
