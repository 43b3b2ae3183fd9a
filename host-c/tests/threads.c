/* Threads that share one JIT run its code and take its exits without a lock, while each makes and frees JITs of its own. */

#include "support.h"

#include <pthread.h>

enum { THREADS = 4, ROUNDS = 10, CALLS = 500 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ripcord_code counting;
static int64_t counter;

/* Counts the call, and then exits if its argument is odd. */
TRANSLATION(count_and_guard) {
    ripcord_value x = ripcord_parameter(b, 0);
    ripcord_atomic_add(b, any_memory, address_of(b, &counter), 0, ripcord_i64(b, 1));
    ripcord_value is_even = ripcord_not(b, ripcord_bit_test(b, x, ripcord_i64(b, 0)));
    ripcord_guard(b, is_even, ripcord_site_at(b, ripcord_new_state(b, 0, 0, &x, 1)));
    give(b, x);
}

static bool give_argument(void *own_thread, const ripcord_exit_info *info, uint64_t *results) {
    ripcord_datum x;
    OK(ripcord_get_word(*(ripcord_thread **)own_thread, 0, 0, &x));
    results[0] = x.bits;
    return info->resumes;
}

static void use_a_jit_alone(void) {
    ripcord_jit *own_jit;
    ripcord_thread *own_thread;
    ripcord_code code;
    OK(ripcord_new_jit(NULL, &own_jit));
    OK(ripcord_new_thread(own_jit, NULL, &own_thread));
    OK(ripcord_compile(own_thread, &(ripcord_source){"own", one_integer, count_and_guard, NULL}, &code));
    OK(ripcord_free_thread(own_thread));
    OK(ripcord_free_jit(own_jit));
}

static void *work(void *first_argument) {
    ripcord_thread *own;
    pthread_mutex_lock(&lock);
    OK(ripcord_new_thread(jit, &own, &own));
    pthread_mutex_unlock(&lock);
    uint64_t argument = (uintptr_t)first_argument, results[2];
    for (int round = 0; round < ROUNDS; round++) {
        use_a_jit_alone();
        for (int call = 0; call < CALLS; call++, argument++)
            EXPECT(ripcord_enter(own, counting, &argument, 1, results) == RIPCORD_OK && results[0] == argument);
    }
    pthread_mutex_lock(&lock);
    OK(ripcord_free_thread(own));
    pthread_mutex_unlock(&lock);
    return NULL;
}

int main(void) {
    ripcord_config config = ripcord_default_config();
    config.callbacks.exit = give_argument;
    start(config);
    counting = compile(one_integer, count_and_guard, NULL);
    pthread_t workers[THREADS];
    for (uintptr_t number = 0; number < THREADS; number++)
        EXPECT(pthread_create(&workers[number], NULL, work, (void *)(number << 32)) == 0);
    for (int number = 0; number < THREADS; number++)
        pthread_join(workers[number], NULL);
    EXPECT(counter == THREADS * ROUNDS * CALLS);
    stop();
    return 0;
}
