/* Descriptions: how a struct tells devsym what its pointers own.
 *
 * A description is a function body that runs on the host, on the user's struct and, during a
 * download, on a private copy of the device's. It must be pure: it writes nothing, calls no devsym
 * function, and describes an array before it reads from it. A statement that fails returns from
 * the description. In C++, an exception that leaves it fails the call. docs/descriptions.md shows
 * each kind of structure.
 *
 * Names with two underscores are the machinery behind the macros. Programs do not use them. */
#ifndef DEVSYM_DESCRIBE_H
#define DEVSYM_DESCRIBE_H

#include <devsym/detail/leaves.h>

/* ---- Types ---------------------------------------------------------------------------------- */

/* Describes T; the body that follows sees `T *object`. T is `name` or `struct name`. A type in a
 * namespace is described inside that namespace, and may be `space::name` in every other macro. */
#define DEVSYM_TYPE(T, object)                                                  \
    DEVSYM__REQUIRE_WORD(T)                                                     \
    static inline void DEVSYM__NAME(T, describe)(DEVSYM__BODY_PARAMETERS, T *); \
    DEVSYM__DESCRIPTOR(T, DEVSYM__NAME(T, describe))                            \
    static inline void DEVSYM__NAME(T, describe)(DEVSYM__BODY_PARAMETERS, T * object DEVSYM__UNUSED)

/* Announces a description that comes later, for types that refer to each other. */
#define DEVSYM_DECLARE_TYPE(T) \
    DEVSYM__REQUIRE_WORD(T) static inline const devsym_type *DEVSYM__NAME(T, type)(void)

/* The `const devsym_type *` of a described type. */
#define DEVSYM_TYPE_OF(T) (DEVSYM__NAME(T, type)())

#ifdef __cplusplus
/* One description for a class template, and the line that applies it to a named instantiation:
 *
 *     template <class T> DEVSYM_TEMPLATE(array<T>, a) { DEVSYM_ARRAY(a->data, a->count); }
 *     typedef array<float> float_array;
 *     DEVSYM_INSTANCE(float_array);
 */
#define DEVSYM_TEMPLATE(...) \
    DEVSYM__JOIN(DEVSYM__TEMPLATE_, DEVSYM__COMMAS(__VA_ARGS__))(__VA_ARGS__)
#define DEVSYM_INSTANCE(T) DEVSYM__DESCRIPTOR(T, devsym__describe_template) DEVSYM_DECLARE_TYPE(T)
#endif

/* ---- Statements. Those with `...` take any of the options below after their last argument. ----
 */

/* DEVSYM_ARRAY(p, n): p points to n elements. Later statements may describe pointers among them. */
#define DEVSYM_ARRAY(p, ...) \
    DEVSYM__POINTER(DEVSYM__KIND_ARRAY, p, DEVSYM__ELEMENT(*(p)), 0, 1, __VA_ARGS__, &devsym__e)

/* DEVSYM_ARRAY_OF(T, p, n): p points to n elements of the described type T. */
#define DEVSYM_ARRAY_OF(T, p, ...)                                                       \
    DEVSYM__POINTER(DEVSYM__KIND_ARRAY, p, DEVSYM__ELEMENT(*(p)), DEVSYM__NAME(T, type), \
                    DEVSYM__IS(T, *(p)), __VA_ARGS__, &devsym__e)

/* DEVSYM_CHILD(T, p): p is NULL, or points to one T. */
#define DEVSYM_CHILD(T, ...) DEVSYM__CHILD(T, __VA_ARGS__, &devsym__e)

/* DEVSYM_BYTES(p, n): p, of any pointer type, points to n bytes. */
#define DEVSYM_BYTES(p, ...) \
    DEVSYM__POINTER(DEVSYM__KIND_BYTES, p, DEVSYM__BYTE, 0, 1, __VA_ARGS__, &devsym__e)

/* DEVSYM_STRING(p): p is NULL, or points to a string that ends in a zero byte. */
#define DEVSYM_STRING(...) DEVSYM__STRING(__VA_ARGS__, &devsym__e)

/* p is NULL, or points into (or just past) memory described elsewhere in the same upload. */
#define DEVSYM_VIEW(p) DEVSYM__POINTER(DEVSYM__KIND_VIEW, p, DEVSYM__BYTE, 0, 1, 0, &devsym__e)

/* p, a pointer or a 64-bit integer such as a CUdeviceptr, is a device address already. It travels
 * as it is, and devsym never follows or frees it. */
#define DEVSYM_FOREIGN(p)                                          \
    DEVSYM__STATEMENT(DEVSYM__KIND_FOREIGN, p, 0, DEVSYM__BYTE, 0, \
                      sizeof(p) == sizeof(void *) && !DEVSYM__IS_ARRAY(p), 0, &devsym__e)

/* DEVSYM_MEMBER(T, field): field is an embedded struct of the described type T. */
#define DEVSYM_MEMBER(T, ...) DEVSYM__MEMBER(T, __VA_ARGS__, &devsym__e)

/* DEVSYM_FLEXIBLE(field, n): field is a flexible array member with n elements. */
#define DEVSYM_FLEXIBLE(field, ...) DEVSYM__FLEXIBLE(field, __VA_ARGS__, &devsym__e)

/* field, of any type, is zero on the device, and downloads leave it alone. */
#define DEVSYM_HOST_ONLY(field) \
    DEVSYM__STATEMENT(DEVSYM__KIND_HOST_ONLY, field, 0, DEVSYM__OPAQUE(field), 0, 1, 1, &devsym__e)

/* ---- Options -------------------------------------------------------------------------------- */

/* Never written back. Applies to everything below a described type too. */
#define DEVSYM_INPUT devsym__option(&devsym__e, DEVSYM__OPTION_INPUT)

/* Never sent: zero when first allocated, then left as kernels wrote it. Applies to the arrays
 * below a described type too; memory that holds described pointers is always sent. */
#define DEVSYM_OUTPUT devsym__option(&devsym__e, DEVSYM__OPTION_OUTPUT)

/* On the device only: zero when first allocated, and kept across uploads. The host's pointer is
 * neither read nor written. */
#define DEVSYM_SCRATCH devsym__option(&devsym__e, DEVSYM__OPTION_SCRATCH)

/* The n elements start at p[index], not at p[0]. The index may be negative. */
#define DEVSYM_FIRST(index) \
    (devsym__e.first = (int64_t)(index), devsym__option(&devsym__e, DEVSYM__OPTION_FIRST))

/* Both sides have room for this many elements, and a kernel may raise the count that far. Only the
 * counted elements move. */
#define DEVSYM_CAPACITY(elements) \
    (devsym__e.capacity = (int64_t)(elements), devsym__option(&devsym__e, DEVSYM__OPTION_CAPACITY))

/* The first element's device address is a multiple of `bytes`, a power of two up to 4096. */
#define DEVSYM_ALIGN(bytes) \
    (devsym__e.alignment = (int64_t)(bytes), devsym__option(&devsym__e, DEVSYM__OPTION_ALIGN))

/* Gets a device copy of its own, even if its host memory overlaps another statement's. Of several
 * copies of the same host memory, at most one may be written back. */
#define DEVSYM_UNSHARED devsym__option(&devsym__e, DEVSYM__OPTION_UNSHARED)

/* The descriptions below this statement get `pointer`, often the parent, from DEVSYM_CONTEXT. They
 * may run after this description has returned, so it must not point to a local variable. */
#define DEVSYM_WITH(pointer) \
    (devsym__e.context = (pointer), devsym__option(&devsym__e, DEVSYM__OPTION_CONTEXT))

/* The nearest DEVSYM_WITH pointer, else the one given to devsym_set_context, as a `const T *`. With
 * neither it is NULL, and a description that follows it fails the call. */
#define DEVSYM_CONTEXT(T) ((const T *)devsym__context(devsym__t, #T))

/* ---- Machinery --------------------------------------------------------------------------------
 */

typedef struct devsym__tracer devsym__tracer;

typedef struct devsym_type {
    const char *name;
    size_t size_bytes;
    size_t alignment;
    void (*describe)(devsym__tracer *, void *object);
    uint64_t flags;
    uint64_t (*prove)(void); /* NULL, or gives the flags that the optimiser proved */
    devsym__layout *layout;  /* may be NULL */
} devsym_type;

/* The next four say what holds for the type's own description, and not for its members'. */

/* It reads no thread's state and writes nothing, so it may run on any thread. */
#define DEVSYM__TYPE_PARALLEL 1u

/* It reads nothing but its object. */
#define DEVSYM__TYPE_LOCAL 2u

/* It says the same for as long as its described pointers and fixed words stay the same. */
#define DEVSYM__TYPE_RIGID 4u

/* It has the same statements, offsets and counts for every object. */
#define DEVSYM__TYPE_UNIFORM 8u

/* A symbol of this type has a const host struct. */
#define DEVSYM__TYPE_CONST 16u

/* The compiler has found all of its pointers, but for those in members that have no such type. */
#define DEVSYM__TYPE_COMPLETE 32u

/* It has a destructor, so it may own memory that its description leaves out. */
#define DEVSYM__TYPE_OWNER 64u

/* Its description has no statement. */
#define DEVSYM__TYPE_EMPTY 128u

/* In the flags of a type, or of a fixed child's site: so many bytes at the end of one object are
 * padding in which another object may lie, and downloads leave them alone. */
#define DEVSYM__TAIL_SHIFT 40
#define DEVSYM__TAIL_FLAGS(size_bytes) ((uint64_t)(size_bytes) << DEVSYM__TAIL_SHIFT)

enum {
    DEVSYM__KIND_ARRAY,
    DEVSYM__KIND_BYTES,
    DEVSYM__KIND_CHILD,
    DEVSYM__KIND_STRING,
    DEVSYM__KIND_VIEW,
    DEVSYM__KIND_FOREIGN,
    DEVSYM__KIND_MEMBER,
    DEVSYM__KIND_FLEXIBLE,
    DEVSYM__KIND_HOST_ONLY,
    DEVSYM__KIND_NO_CONTEXT, /* no statement: see devsym__context */
    DEVSYM__KIND_FAILURE     /* no statement: see devsym__fail */
};

enum {
    DEVSYM__OPTION_INPUT = 1,
    DEVSYM__OPTION_OUTPUT = 2,
    DEVSYM__OPTION_SCRATCH = 4,
    DEVSYM__OPTION_FIRST = 8,
    DEVSYM__OPTION_CAPACITY = 16,
    DEVSYM__OPTION_CONTEXT = 32,
    DEVSYM__OPTION_ALIGN = 64,
    DEVSYM__OPTION_UNSHARED = 128,
    DEVSYM__OPTION_STRIDED = 256,
    /* Only an upload may change the field, or its count. On a host-only field of 1 or 8 bytes, it
     * also means that the device gets the host's value in place of zero. */
    DEVSYM__OPTION_FIXED = 512,
    /* Two more pointers follow a fixed array's. On the device, both point just past its elements.
     */
    DEVSYM__OPTION_ENDS = 1024,
    /* A fixed host-only word is a code address, and the device gets its counterpart: word `first`
     * of the devsym__code_record whose key is `context` or, if that is NULL, the address itself. */
    DEVSYM__OPTION_CODE = 2048,
    /* A member's direction holds only for what it points to, and its own bytes go both ways. */
    DEVSYM__OPTION_HANDLE = 4096
};

/* The elements are floating-point numbers, so they are unlikely to be counts. */
#define DEVSYM__SITE_FLOATING ((uint64_t)1)

/* The text of a failure goes on from the path of the latest statement's field. */
#define DEVSYM__SITE_AT_LATEST ((uint64_t)2)

/* A host-only field that would break if its bytes moved. */
#define DEVSYM__SITE_IMMOVABLE ((uint64_t)4)

/* A fixed word that is the address of device memory which devsym does not own. */
#define DEVSYM__SITE_DEVICE_ADDRESS ((uint64_t)8)

/* The elements are of a class that is only presumed to hold no pointer. A description also tells of
 * such members, with this flag, if its tracer has no type. */
#define DEVSYM__SITE_PRESUMED ((uint64_t)16)

/* The elements are text, which goes with its size or is a key, and so is sent even below an output.
 */
#define DEVSYM__SITE_TEXT ((uint64_t)32)

/* Where there is no layout, the flags may have the DEVSYM__LEAF_* of a number from this bit on. */
#define DEVSYM__SITE_KIND_SHIFT 8

/* What the compiler knows about one statement. */
typedef struct devsym__site {
    uint32_t kind;
    uint32_t is_const;
    size_t element_bytes;
    size_t alignment;
    const devsym_type *(*type)(void);
    const char *text;
    uint64_t flags;
    devsym__layout *layout; /* of an element or a member; may be NULL */
} devsym__site;

/* What one run of a statement computed. `options` says which of the later fields are set. */
typedef struct devsym__extent {
    int64_t count;
    uint64_t options;
    int64_t first;
    int64_t capacity;
    const void *context;
    int64_t alignment;
    const void *strides; /* the devsym_shape of a grid that leaves gaps among its elements */
} devsym__extent;

struct devsym__tracer {
    /* Returns non-zero to end the description. */
    int (*visit)(devsym__tracer *, const devsym__site *, const void *field, const devsym__extent *);
    const void *context;
    const devsym_type *type; /* whose description is starting; a member's replaces it */
};

#include <devsym/detail/prove.h>

static inline devsym__extent *devsym__option(devsym__extent *extent, uint64_t option) {
    extent->options |= option;
    return extent;
}

/* Tells the tracer something that is no statement. The site lasts only for this call. */
static inline void devsym__notify(devsym__tracer *devsym__t, uint16_t devsym__kind,
                                  const char *devsym__text, uint64_t devsym__flags) {
    const devsym__site devsym__s = {devsym__kind, 0, 1, 1, 0, devsym__text, devsym__flags, 0};
    const devsym__extent devsym__e = {0, 0, 0, 0, 0, 0, 0};
    (void)devsym__t->visit(devsym__t, &devsym__s, 0, &devsym__e);
}

/* Fails the call with this cause. The description must return next. */
static inline void devsym__fail(devsym__tracer *devsym__t, const char *devsym__text) {
    devsym__notify(devsym__t, DEVSYM__KIND_FAILURE, devsym__text, 0);
}

static inline const void *devsym__context(devsym__tracer *devsym__t, const char *devsym__text) {
    if (!devsym__t->context) {
        devsym__notify(devsym__t, DEVSYM__KIND_NO_CONTEXT, devsym__text, 0);
    }
    return devsym__t->context;
}

#define DEVSYM__UNUSED __attribute__((unused))
#define DEVSYM__BODY_PARAMETERS \
    devsym__tracer *devsym__t DEVSYM__UNUSED, devsym__proof *devsym__p DEVSYM__UNUSED
#define DEVSYM__JOIN(a, b) DEVSYM__JOIN_NOW(a, b)
#define DEVSYM__JOIN_NOW(a, b) a##b
#define DEVSYM__TEXT(...) DEVSYM__TEXT_NOW(__VA_ARGS__)
#define DEVSYM__TEXT_NOW(...) #__VA_ARGS__

/* Drops the keyword from `struct name`, by making it expand to an extra argument. */
#define DEVSYM__UNTAGGED(T) DEVSYM__SECOND(DEVSYM__TAG_##T, T, ~)
#define DEVSYM__SECOND(...) DEVSYM__SECOND_NOW(__VA_ARGS__)
#define DEVSYM__SECOND_NOW(a, b, ...) b
#define DEVSYM__TAG_struct ~,
#define DEVSYM__TAG_union ~,
#define DEVSYM__TAG_class ~,

/* A name that belongs to T. It begins with T's own, so it is qualified if that is. */
#define DEVSYM__NAME(T, role) DEVSYM__JOIN(DEVSYM__UNTAGGED(T), __devsym_##role)

/* What a value that is no pointer counts as pointing to. */
typedef struct devsym__nothing {
    char devsym__unused;
} devsym__nothing;

#ifdef __cplusplus
extern "C++" {
#include <type_traits>
/* Unlike std::is_pointer, it knows restricted pointers. */
template <class T, class = typename std::remove_cv<T>::type>
struct devsym__pointer : std::false_type {
    typedef devsym__nothing target;
};
template <class devsym__p, class T> struct devsym__pointer<devsym__p, T *> : std::true_type {
    typedef T target;
};
template <class devsym__p, class T>
struct devsym__pointer<devsym__p, T *__restrict__> : devsym__pointer<T *> {};

template <class T> std::is_const<T> devsym__points_to_const(T *);

constexpr bool devsym__is_word(const char *devsym__text) {
    return !*devsym__text || (*devsym__text != ':' && devsym__is_word(devsym__text + 1));
}

/* Finds the description of T in this file, or gives NULL if there is none, or several. */
template <class T> struct devsym__tag {};
template <class T>
static inline auto devsym__own_type(int) -> decltype(devsym__described(devsym__tag<T>())) {
    return devsym__described(devsym__tag<T>());
}
template <class T> static inline const devsym_type *devsym__own_type(long) {
    return 0;
}
}
#define DEVSYM__ANNOUNCE(T)                                           \
    extern "C++" {                                                    \
    struct DEVSYM__NAME(T, named);                                    \
    DEVSYM__UNUSED static inline const devsym_type *                  \
    devsym__described(devsym__tag<T>, DEVSYM__NAME(T, named) * = 0) { \
        return DEVSYM_TYPE_OF(T);                                     \
    }                                                                 \
    }
#define DEVSYM__REQUIRE_WORD(T)          \
    static_assert(devsym__is_word(#T),   \
                  "devsym: describe " #T \
                  " inside its namespace, or give it a one-word name with typedef");
#define DEVSYM__OWN_TYPE(T, function)          \
    static const devsym_type *function(void) { \
        return devsym__own_type<T>(0);         \
    }
#define DEVSYM__ASSERT(condition, message) static_assert(condition, message)
#define DEVSYM__IS(T, lvalue) \
    (std::is_same<const volatile T, const volatile __typeof__(lvalue)>::value)
/* Not std::is_array, which is false for `T field[0]`. */
#define DEVSYM__IS_ARRAY(field)                                                               \
    (!std::is_scalar<__typeof__(field)>::value && !std::is_class<__typeof__(field)>::value && \
     !devsym__pointer<__typeof__(field)>::value)
#define DEVSYM__TO_CONST(p) (decltype(devsym__points_to_const(p))::value)

/* A template's arguments contain commas, which split it into several macro arguments. */
#define DEVSYM__COMMAS(...) DEVSYM__SIXTH(__VA_ARGS__, 4, 3, 2, 1, 0, 0)
#define DEVSYM__SIXTH(a, b, c, d, e, f, ...) f
#define DEVSYM__TEMPLATE_1(a, object) DEVSYM__TEMPLATE(object, a)
#define DEVSYM__TEMPLATE_2(a, b, object) DEVSYM__TEMPLATE(object, a, b)
#define DEVSYM__TEMPLATE_3(a, b, c, object) DEVSYM__TEMPLATE(object, a, b, c)
#define DEVSYM__TEMPLATE_4(a, b, c, d, object) DEVSYM__TEMPLATE(object, a, b, c, d)
#define DEVSYM__TEMPLATE(object, ...)                                     \
    static inline void devsym__describe_template(DEVSYM__BODY_PARAMETERS, \
                                                 __VA_ARGS__ *object DEVSYM__UNUSED)
#else
#define DEVSYM__REQUIRE_WORD(T)

/* Finds the description of T in this file. With none, the tentative definition stays NULL. Only
 * the host back end has globals in C, and an unoptimised build keeps whatever is announced. */
#ifdef DEVSYM_HOST
#define DEVSYM__ANNOUNCE(T)                                                        \
    DEVSYM__UNUSED static const devsym_type *(*DEVSYM__NAME(T, described))(void) = \
        DEVSYM__NAME(T, type);
#else
#define DEVSYM__ANNOUNCE(T)
#endif
#define DEVSYM__OWN_TYPE(T, function)                                         \
    static const devsym_type *(*DEVSYM__NAME(T, described))(void);            \
    static const devsym_type *function(void) {                                \
        return DEVSYM__NAME(T, described) ? DEVSYM__NAME(T, described)() : 0; \
    }

/* Not _Static_assert: in strict C99, glibc redefines it and drops the message. */
#define DEVSYM__ASSERT(condition, message) \
    DEVSYM__JOIN(DEVSYM__ASSERT_, DEVSYM__HAS_C11)(condition, message)
#if __STDC_VERSION__ >= 201112L
#define DEVSYM__HAS_C11 1
#else
#define DEVSYM__HAS_C11 0
#endif
#define DEVSYM__ASSERT_1(condition, message) _Static_assert(condition, message)
#define DEVSYM__ASSERT_0(condition, message) \
    (void)sizeof(struct { int devsym_statement_does_not_fit_this_field : (condition) ? 1 : -1; })
#define DEVSYM__IS(T, value) __builtin_types_compatible_p(T, __typeof__(value))
#define DEVSYM__IS_ARRAY(field) \
    (!__builtin_types_compatible_p(__typeof__(field), __typeof__(1 ? (field) : 0)))
#define DEVSYM__TO_CONST(p) \
    __builtin_types_compatible_p(__typeof__(1 ? (p) : (void *)devsym__t), const void *)
#endif

/* An exception must not unwind the library's frames, which hold a lock and memory. */
#if defined(__cplusplus) && defined(__EXCEPTIONS)
extern "C++" {
#include <exception>
__attribute__((cold, noinline, unused)) static void
devsym__fail_by_exception(devsym__tracer *devsym__t, const char *devsym__type_name) {
    char devsym__text[400];
    const char *devsym__what = "an exception";
    try {
        throw;
    } catch (const std::exception &devsym__exception) {
        devsym__what = devsym__exception.what(); /* the caller's handler keeps it alive */
    } catch (...) {
    }
    (void)__builtin_snprintf(devsym__text, sizeof devsym__text, "the description of %s threw: %s",
                             devsym__type_name, devsym__what);
    devsym__fail(devsym__t, devsym__text);
}
}
#define DEVSYM__GUARDED(type_name, call)                 \
    try {                                                \
        call;                                            \
    } catch (...) {                                      \
        devsym__fail_by_exception(devsym__t, type_name); \
    }
#else
#define DEVSYM__GUARDED(type_name, call) call;
#endif

#define DEVSYM__RUNNER(T, body)                                                                 \
    static inline void DEVSYM__NAME(T, run)(devsym__tracer * devsym__t, void *devsym__object) { \
        DEVSYM__GUARDED(DEVSYM__TEXT(DEVSYM__UNTAGGED(T)),                                      \
                        body(devsym__t, 0, (T *)devsym__object))                                \
    }

#define DEVSYM__FLAGS_OF(T)                                 \
    (DEVSYM__TAIL_FLAGS(sizeof(T) - DEVSYM__OWN_BYTES(T)) | \
     (DEVSYM__HAS_DESTRUCTOR(T) ? DEVSYM__TYPE_OWNER : 0u))

#define DEVSYM__DESCRIPTOR(T, body)                                                       \
    DEVSYM__RUNNER(T, body)                                                               \
    DEVSYM__PROVER(T, body)                                                               \
    DEVSYM__UNUSED static inline const devsym_type *DEVSYM__NAME(T, type)(void) {         \
        static const devsym_type devsym__descriptor = {DEVSYM__TEXT(DEVSYM__UNTAGGED(T)), \
                                                       sizeof(T),                         \
                                                       __alignof__(T),                    \
                                                       DEVSYM__NAME(T, run),              \
                                                       DEVSYM__FLAGS_OF(T),               \
                                                       DEVSYM__PROOF(T),                  \
                                                       DEVSYM__LAYOUT_OF(T)};             \
        return &devsym__descriptor;                                                       \
    }                                                                                     \
    DEVSYM__ANNOUNCE(T)

#define DEVSYM__IS_EITHER(A, B, value) (DEVSYM__IS(A, value) | DEVSYM__IS(B, value))
#define DEVSYM__NUMBER_FLAGS(value)                                                                \
    (DEVSYM__IS_EITHER(float, double, value) *                                                     \
         (DEVSYM__SITE_FLOATING | DEVSYM__LEAF_FLOATING << DEVSYM__SITE_KIND_SHIFT) |              \
     (DEVSYM__IS_EITHER(signed char, short, value) | DEVSYM__IS_EITHER(int, long, value) |         \
      DEVSYM__IS(long long, value)) *                                                              \
         ((uint64_t)DEVSYM__LEAF_SIGNED << DEVSYM__SITE_KIND_SHIFT) |                              \
     (DEVSYM__IS_EITHER(unsigned char, unsigned short, value) |                                    \
      DEVSYM__IS_EITHER(unsigned, unsigned long, value) | DEVSYM__IS(unsigned long long, value)) * \
         ((uint64_t)DEVSYM__LEAF_UNSIGNED << DEVSYM__SITE_KIND_SHIFT))

/* Size, alignment, the site's flags and the layout as one macro argument. */
#define DEVSYM__ELEMENT(value)                                                   \
    (sizeof(value), __alignof__(__typeof__(value)), DEVSYM__NUMBER_FLAGS(value), \
     DEVSYM__LAYOUT_OF(__typeof__(value)))
#define DEVSYM__OPAQUE(value)                                              \
    (DEVSYM__OWN_BYTES(__typeof__(value)), __alignof__(__typeof__(value)), \
     DEVSYM__IS_MOVABLE(__typeof__(value)) ? 0 : DEVSYM__SITE_IMMOVABLE, 0)
#define DEVSYM__BYTE (1, 1, 0, 0)
#define DEVSYM__SIZES(size, alignment, flags, layout) size, alignment
#define DEVSYM__CONTENTS(size, alignment, flags, layout) flags, layout

#define DEVSYM__STATEMENT(kind, field, is_const, element, type, fits, n, ...)             \
    do {                                                                                  \
        static const devsym__site devsym__s = {kind, is_const, DEVSYM__SIZES element,     \
                                               type, #field,   DEVSYM__CONTENTS element}; \
        devsym__extent devsym__e = {(int64_t)(n), 0, 0, 0, 0, 0, 0};                      \
        devsym__extent *const devsym__o[] = {__VA_ARGS__};                                \
        DEVSYM__ASSERT(fits, "devsym: this statement does not fit the type of " #field);  \
        if (devsym__state(devsym__t, devsym__p, &devsym__s, (const void *)&(field),       \
                          devsym__o[0])) {                                                \
            return;                                                                       \
        }                                                                                 \
    } while (0)

#define DEVSYM__POINTER(kind, p, element, type, fits, ...)                                         \
    DEVSYM__STATEMENT(kind, p, DEVSYM__TO_CONST(p), element, type, (fits) && !DEVSYM__IS_ARRAY(p), \
                      __VA_ARGS__)
#define DEVSYM__CHILD(T, p, ...)                                                         \
    DEVSYM__POINTER(DEVSYM__KIND_CHILD, p, DEVSYM__ELEMENT(*(p)), DEVSYM__NAME(T, type), \
                    DEVSYM__IS(T, *(p)), 1, __VA_ARGS__)
#define DEVSYM__STRING(p, ...) \
    DEVSYM__POINTER(DEVSYM__KIND_STRING, p, DEVSYM__BYTE, 0, sizeof(*(p)) == 1, 0, __VA_ARGS__)
#define DEVSYM__MEMBER(T, field, ...)                                        \
    DEVSYM__STATEMENT(DEVSYM__KIND_MEMBER, field, 0, DEVSYM__ELEMENT(field), \
                      DEVSYM__NAME(T, type), DEVSYM__IS(T, field), 1, __VA_ARGS__)
#define DEVSYM__FLEXIBLE(field, ...)                                         \
    DEVSYM__STATEMENT(DEVSYM__KIND_FLEXIBLE, field, DEVSYM__TO_CONST(field), \
                      DEVSYM__ELEMENT(*(field)), 0, DEVSYM__IS_ARRAY(field), __VA_ARGS__)

#endif
