/* The SIGSEGV handler behind traps. */
#include "base/trap.h"

#include "base/locks.h"
#include "base/thread.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

typedef struct {
    devsym__trap *trap;
    sigjmp_buf exit;
} frame;

static size_t open_count; /* under DEVSYM__TRAP_LOCK, as the links are */

/* A handler of ours, and the program's action that it replaced. If the program installs another
 * while a trap is open, that one may pass its faults on to ours for ever after. So ours must keep
 * its action, and later traps use the next link. */
typedef struct {
    /* Another thread's handler may still be reading the action when a trap opens again, so a new
     * one is written to the other slot, and only if it differs. */
    struct sigaction slots[2];
    _Atomic int slot;
    bool is_chained;
} chain_link;

#define EACH_LINK(X) \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
enum {
    LINK_COUNT = 16
};
static chain_link links[LINK_COUNT];
static size_t installed; /* the link of the open traps */

/* Holds the thread's innermost frame. A handler cannot use a _Thread_local variable, because its
 * first use in a shared library allocates memory. */
static pthread_key_t frame_key;
static bool has_key;

__attribute__((constructor(101))) static void initialise(void) {
    has_key = pthread_key_create(&frame_key, NULL) == 0;
}

__attribute__((destructor(101))) static void finalise(void) {
    if (has_key) {
        has_key = false;
        (void)pthread_key_delete(frame_key);
    }
}

/* gcc does not read an atomic variable atomically when it is an array's index. */
static const struct sigaction *action_of(const chain_link *link) {
    return &link->slots[atomic_load(&link->slot)];
}

/* Does what the kernel would have done if the previous action were still in place. */
static void pass_on(const chain_link *link, int number, siginfo_t *info, void *context) {
    const struct sigaction action = *action_of(link);
    const bool was_sent = info->si_code <= 0;
    if (action.sa_handler == SIG_IGN && was_sent) {
        return;
    }
    const bool is_fatal = action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN;
    if (is_fatal || (action.sa_flags & SA_RESETHAND)) {
        (void)signal(number, SIG_DFL);
    }
    if (is_fatal) {
        /* A real fault happens again when this handler returns. */
        (void)(was_sent ? raise(number) : 0);
        return;
    }
    sigset_t mask = action.sa_mask;
    if (!(action.sa_flags & SA_NODEFER)) {
        sigaddset(&mask, number);
    }
    pthread_sigmask(SIG_BLOCK, &mask, NULL);
    if (action.sa_flags & SA_SIGINFO) {
        action.sa_sigaction(number, info, context);
    } else {
        action.sa_handler(number);
    }
}

static void handle(const chain_link *link, int number, siginfo_t *info, void *context) {
    frame *running = pthread_getspecific(frame_key);
    const uint64_t address = (uint64_t)info->si_addr;
    if (!running || !running->trap->is_open || info->si_code <= 0 ||
        (address >= DEVSYM__NULL_BYTES &&
         address - running->trap->watched.start >= running->trap->watched.size_bytes)) {
        pass_on(link, number, info, context);
        return;
    }
    running->trap->fault_address = address;
    /* A sanitizer may have blocked signals around this handler, and the jump would keep that. */
    pthread_sigmask(SIG_SETMASK, &((ucontext_t *)context)->uc_sigmask, NULL);
    (void)fesetenv(&running->trap->modes);
    siglongjmp(running->exit, 1);
}

#define DEFINE_HANDLER(i)                                                \
    static void handle_##i(int number, siginfo_t *info, void *context) { \
        handle(&links[i], number, info, context);                        \
    }
#define NAME_HANDLER(i) handle_##i,
EACH_LINK(DEFINE_HANDLER)
static void (*const handlers[LINK_COUNT])(int, siginfo_t *, void *) = {EACH_LINK(NAME_HANDLER)};

static bool is_same_action(const struct sigaction *first, const struct sigaction *second) {
    bool is_same = first->sa_handler == second->sa_handler && first->sa_flags == second->sa_flags;
    for (int number = 1; is_same && number < NSIG; number++) {
        is_same = sigismember(&first->sa_mask, number) == sigismember(&second->sa_mask, number);
    }
    return is_same;
}

static void remember(chain_link *link, const struct sigaction *action) {
    if (!is_same_action(action_of(link), action)) {
        link->slots[!link->slot] = *action;
        link->slot = !link->slot;
    }
}

static int install(void) {
    struct sigaction current, action = {.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    sigemptyset(&action.sa_mask);
    if (!has_key || sigaction(SIGSEGV, NULL, &current) != 0) {
        return has_key ? errno : EAGAIN;
    }
    /* Whoever chained to a link may have put it back. */
    for (installed = 0; installed < LINK_COUNT && current.sa_sigaction != handlers[installed];) {
        installed++;
    }
    if (installed == LINK_COUNT) {
        for (installed = 0; installed < LINK_COUNT && links[installed].is_chained;) {
            installed++;
        }
        if (installed == LINK_COUNT) {
            return EBUSY;
        }
        /* Another thread may fault at any moment, so this comes before the handler. */
        remember(&links[installed], &current);
    }
    action.sa_sigaction = handlers[installed];
    return sigaction(SIGSEGV, &action, NULL) == 0 ? 0 : errno;
}

/* A handler that the program installed meanwhile stays. */
static void uninstall(void) {
    chain_link *link = &links[installed];
    struct sigaction current;
    link->is_chained =
        sigaction(SIGSEGV, NULL, &current) != 0 || current.sa_sigaction != handlers[installed];
    if (link->is_chained) {
        devsym__stay_loaded();
    } else {
        (void)sigaction(SIGSEGV, action_of(link), NULL);
    }
}

static bool set_blocked(int how) {
    sigset_t only, before;
    sigemptyset(&only);
    sigaddset(&only, SIGSEGV);
    pthread_sigmask(how, &only, &before);
    return sigismember(&before, SIGSEGV);
}

devsym_status devsym__trap_open(devsym__trap *trap) {
    if (trap->is_open) {
        return DEVSYM_OK;
    }
    DEVSYM__HOLD(DEVSYM__TRAP_LOCK);
    const int error = open_count == 0 ? install() : 0;
    if (!error && !trap->is_open) {
        open_count++;
        /* A fault kills a thread that blocks the signal. */
        trap->was_blocked = set_blocked(SIG_UNBLOCK);
        (void)fegetenv(&trap->modes);
        trap->is_open = true;
    }
    return error ? DEVSYM__FAIL(
                       DEVSYM_ERROR_STATE,
                       "cannot install a handler for SIGSEGV (%s); use DEVSYM_FLAG_NO_SIGNALS",
                       strerror(error))
                 : DEVSYM_OK;
}

void devsym__trap_close(devsym__trap *trap) {
    if (!trap->is_open) {
        return;
    }
    trap->is_open = false;
    if (trap->was_blocked) {
        set_blocked(SIG_BLOCK);
    }
    DEVSYM__HOLD(DEVSYM__TRAP_LOCK);
    if (--open_count == 0) {
        uninstall();
    }
}

devsym_status devsym__run_in_trap(devsym__trap *trap, devsym_status (*run)(void *),
                                  void *argument) {
    if (!has_key) {
        return run(argument);
    }
    frame running;
    running.trap = trap;
    void *const outer = pthread_getspecific(frame_key);
    if (pthread_setspecific(frame_key, &running) != 0) {
        return DEVSYM__FAIL(DEVSYM_ERROR_NO_MEMORY, "out of host memory for a thread's key");
    }
    if (sigsetjmp(running.exit, 0) != 0) {
        (void)pthread_setspecific(frame_key, outer);
        return DEVSYM__INTERRUPTED;
    }
    const devsym_status status = run(argument);
    (void)pthread_setspecific(frame_key, outer);
    return status;
}

void devsym__leave_trapped(void) {
    frame *running = has_key ? pthread_getspecific(frame_key) : NULL;
    if (running) {
        siglongjmp(running->exit, 1);
    }
}
