// A symbol's state, and the calls on one or several symbols. No Python code runs between a call's
// changes of that state, so an interrupt cannot leave it half changed.
#ifndef DEVSYM_PYTHON_SYMBOL_H
#define DEVSYM_PYTHON_SYMBOL_H

#include "context.h"

#include <optional>

// A stream. That of cudaStreamPerThread is another one in each thread.
struct Lane {
    explicit Lane(uintptr_t handle)
        : stream(handle), thread(handle == 2 ? std::this_thread::get_id() : std::thread::id()) {}
    bool operator==(const Lane &other) const {
        return stream == other.stream && thread == other.thread;
    }

    uintptr_t stream;
    std::thread::id thread;
};

// When a call runs: in `stream`, or else at once, after the streams in `earlier`.
struct Timing {
    Timing(nb::handle given, nb::handle streams) : stream(given), earlier(streams) {
        if (!stream.is_none()) {
            lane.emplace(nb::cast<uintptr_t>(stream[0]));
        }
    }

    nb::handle stream; // a devsym._streams.Stream, or None
    nb::handle earlier;
    std::optional<Lane> lane;
};

// What the symbols of one upload have in common.
struct Company {
    // With one context for them all, the library describes what they share only once.
    std::shared_ptr<const Facts> facts;
    devsym__built_context context = {};
    // A further symbol, whose arrays are the image's pools. It moves whenever all the others do.
    std::shared_ptr<Resident> pools;
    Region pools_host;
    bool was_restored = false; // so that the symbols no longer point into those
};

// Its destructor makes no CUDA call. See Context::drop.
struct Symbol {
    int traverse(visitproc visit, void *arg) const;
    devsym_registry *registry() const {
        return resident->registry->handle;
    }
    const char *c_name() const {
        return resident->name.c_str();
    }
    // For a kernel that came before the last blocking call.
    void forget_retired() const {
        resident->retiring_uploads = 0;
        std::vector<nb::object>().swap(resident->retired);
    }

    Context *context = nullptr;
    std::string name;
    std::shared_ptr<Resident> resident; // NULL once it is closed
    nb::object compiled;                // owns `types`
    const Types *types = nullptr;
    nb::object value;
    Root root = {};
    nb::object key; // in the context's globals; invalid for an object
    std::shared_ptr<Company> company;
    nb::object image_object;
    Image *image = nullptr;
    NodeId node = 0;
    uint64_t generation = 0; // rises whenever device addresses may change their meaning

    bool is_busy = false, is_downloading = false;
    std::optional<Lane> lane; // of the last call, until it is waited for
    nb::object stream;        // keeps that alive
    nb::object failure; // of a download that another wait delivered; None if it was called off
};

using Symbols = std::vector<Symbol *>;

// Holds the context's lock, and marks some open symbols as busy.
class Call {
  public:
    enum Pending {
        refuses_download,
        allows_download
    };
    explicit Call(Symbols called, Pending pending = refuses_download);
    Call(const Call &) = delete;
    Call &operator=(const Call &) = delete;
    ~Call();

  private:
    Symbols symbols;
    std::unique_lock<std::recursive_mutex> held;
};

// `roots` has a tuple of the type, the value, whether that is a box, and the name or None.
nb::list create(Context &context, nb::handle compiled, nb::handle roots, nb::handle code,
                const Timing &timing);
void upload(const Symbols &symbols, const Timing &timing);
void download(const Symbols &symbols, const Timing &timing);
void wait(const Symbols &symbols);
void close(const Symbols &symbols, nb::handle earlier);
// Calls off the downloads for which nobody can wait any more, so that their symbols are dropped.
void end_abandoned_downloads(Context &context);

nb::object download_copy(Symbol &symbol, nb::handle earlier);
uintptr_t pointer_of(Symbol &symbol);
nb::bytes value_of(Symbol &symbol, nb::handle earlier);
void move_snapshot(Symbol &symbol, const char *path, bool is_restore, nb::handle earlier);

// Moves some fields, each given as a tuple of names and indices. It always blocks.
void move_parts(Symbol &symbol, nb::handle paths, bool is_upload, nb::handle earlier);

// Reads a symbol's device memory for devsym__count_row.
struct DeviceReader : devsym__reader {
    explicit DeviceReader(const Symbol &owner);
    const Symbol &symbol;
};

void define_views(nb::module_ &module, nb::class_<Symbol> &symbol_class);

#endif
