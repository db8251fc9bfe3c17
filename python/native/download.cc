// Whole downloads: at once, in a stream, and into new objects.
#include "aliases.h"
#include "symbol.h"

#include <algorithm>
#include <utility>

namespace {

// Those symbols of a call that have one image.
struct Share {
    bool is_whole() const {
        return symbols.size() >= image->root_names.size();
    }
    // Before the library writes.
    void refresh() {
        std::vector<NodeId> roots;
        if (!is_whole()) {
            for (const Symbol *symbol : symbols) {
                roots.push_back(symbol->node);
            }
        }
        if (image->types.has_counts) {
            unrefreshed.emplace(image->regions());
        }
        symbols[0]->context->enter([&] { is_included = image->refresh(roots); });
    }
    // For a call that wrote nothing. A later `only` must not go by counts that were refused.
    void undo_refresh() const {
        if (unrefreshed) {
            unrefreshed->restore();
        }
    }
    void save() {
        before.emplace(image->regions());
    }
    void unpack() {
        image->unpack(before.value(), is_included);
    }

    Image *image;
    Symbols symbols;
    std::vector<bool> is_included;
    std::optional<Saved> unrefreshed, before;
};

std::vector<Share> shares_of(const Symbols &symbols) {
    std::vector<Share> shares;
    std::unordered_map<const Image *, size_t> numbers;
    for (Symbol *symbol : symbols) {
        const auto [entry, is_new] = numbers.try_emplace(symbol->image, shares.size());
        if (is_new) {
            shares.push_back({symbol->image, {}, {}, {}, {}});
        }
        shares[entry->second].symbols.push_back(symbol);
    }
    return shares;
}

// An upload checks each image, but the images of one download may have copies of the same data.
// The host may also have given an inline field another array since.
void refuse_clashes(const std::vector<Share> &shares) {
    std::vector<Scope> scopes;
    bool has_views = false;
    for (const Share &share : shares) {
        scopes.push_back({share.image, &share.is_included});
        has_views |= share.image->has_views;
    }
    std::optional<Clash> clash = scopes.size() > 1 ? find_object_clash(scopes) : std::nullopt;
    if (!clash && has_views) {
        clash = find_memory_clash(scopes);
    }
    if (clash && clash->first_scope != clash->second_scope) {
        fail(DEVSYM_ERROR_STATE, '"' + shares[clash->first_scope].symbols[0]->name + "\" and \"" +
                                     shares[clash->second_scope].symbols[0]->name +
                                     "\" have separate copies of one object (" + clash->text +
                                     "); download them one at a time, or upload them together");
    }
    refuse_clash(clash);
}

// Runs a call of the library on the host's numbers as they are now.
template <class Step> void with_refreshed(std::vector<Share> &shares, Step step) {
    try {
        for (Share &share : shares) {
            share.refresh();
        }
        step();
    } catch (...) {
        for (const Share &share : shares) {
            share.undo_refresh();
        }
        throw;
    }
}

// Runs a step for each share, whatever becomes of the others, and gives its symbols the failure.
template <class Step> void for_each_sound(std::vector<Share> &shares, Step step) {
    for (Share &share : shares) {
        try {
            if (!share.symbols[0]->failure.is_valid()) {
                step(share);
            }
        } catch (const nb::python_error &error) {
            for (Symbol *symbol : share.symbols) {
                symbol->failure = nb::borrow(error.value());
            }
        }
    }
}

void raise_failure(const Symbols &symbols) {
    nb::object first;
    for (Symbol *symbol : symbols) {
        nb::object failure = std::move(symbol->failure);
        first = first.is_valid() ? first : failure;
    }
    if (first.is_valid()) {
        PyErr_SetObject(first.type().ptr(), first.ptr());
        throw nb::python_error();
    }
}

// A pending download cannot be called off. Empty roots make the library refuse it, and so keep it
// from writing memory that an array has given up, or the arrays of a symbol that was dropped.
std::vector<Saved> hide_dangling(const std::vector<Share> &shares) {
    std::vector<Saved> hidden;
    for (const Share &share : shares) {
        const nb::object &failure = share.symbols[0]->failure;
        if (!failure.is_valid() || !(failure.is_none() || share.image->is_dangling())) {
            continue;
        }
        for (const Symbol *symbol : share.symbols) {
            if (const Region &root = symbol->root.memory; root.bytes) {
                hidden.emplace_back(Regions{root});
                std::memset(root.bytes.get(), 0, root.used_bytes);
            }
        }
    }
    return hidden;
}

// One wait delivers all the downloads of a registry and a stream. The library gives one error for
// them all, so each symbol gets it.
void deliver(Symbol &waiter, const Lane &lane) {
    std::vector<nb::object> &downloads = waiter.context->downloads;
    const auto is_due = [&](nb::handle object) {
        const Symbol *symbol = nb::inst_ptr<Symbol>(object);
        return symbol->lane == lane && symbol->registry() == waiter.registry();
    };
    std::vector<nb::object> due;
    std::copy_if(downloads.begin(), downloads.end(), std::back_inserter(due), is_due);
    Symbols receivers;
    for (nb::handle object : due) {
        receivers.push_back(nb::inst_ptr<Symbol>(object));
    }
    std::vector<Share> shares = shares_of(receivers);
    for_each_sound(shares, [](Share &share) {
        share.refresh();
        share.save();
    });
    const std::vector<Saved> hidden = hide_dangling(shares);
    const devsym_status status =
        without_gil([&] { return devsym_wait(waiter.registry(), stream_of(lane.stream)); });
    for (const Saved &root : hidden) {
        root.restore();
    }
    if (status == DEVSYM_ERROR_NO_MEMORY || status == DEVSYM_ERROR_STATE) {
        check(status); // and the downloads are still pending
    }
    downloads.erase(std::remove_if(downloads.begin(), downloads.end(), is_due), downloads.end());
    receivers.push_back(&waiter);
    for (Symbol *symbol : receivers) {
        symbol->is_downloading = false;
        symbol->lane.reset();
    }
    try {
        check(status);
    } catch (const nb::python_error &error) {
        for (Symbol *symbol : receivers) {
            symbol->failure =
                symbol->failure.is_valid() ? symbol->failure : nb::borrow(error.value());
        }
        // Some of them may have arrived, and a later download would not see those changes again.
        for (Share &share : shares) {
            try {
                const bool is_untouched = !share.before || share.before->is_current();
                if (share.before) {
                    share.unpack();
                }
                if (is_untouched) {
                    share.undo_refresh();
                }
            } catch (const nb::python_error &) { // the symbols have a failure already
            }
        }
    }
    for_each_sound(shares, [](Share &share) { share.unpack(); });
}

// The library's part of a download.
void fetch(const Symbols &symbols, std::vector<Share> &shares, const Timing &timing) {
    refuse_clashes(shares);
    std::vector<const char *> names;
    for (const Share &share : shares) {
        const Company &company = *share.symbols[0]->company;
        if (company.pools && share.is_whole() && !company.was_restored) {
            names.push_back(company.pools->name.c_str());
        }
    }
    const size_t pool_count = names.size();
    for (const Symbol *symbol : symbols) {
        names.push_back(symbol->c_name());
    }
    devsym_registry *registry = symbols[0]->registry();
    if (timing.lane) {
        const devsym_stream stream = stream_of(timing.lane->stream);
        return check(without_gil(
            [&] { return devsym_download_async(registry, names.data(), names.size(), stream); }));
    }
    for (Share &share : shares) {
        share.save();
    }
    check(without_gil([&] {
        const devsym_status status = devsym_download_list(registry, names.data(), names.size());
        // A struct that a kernel unlinked may hold anything, and a path should start at a root.
        return status == DEVSYM_ERROR_DEVICE_DATA && pool_count > 0
                   ? devsym_download_list(registry, &names[pool_count], symbols.size())
                   : status;
    }));
}

} // namespace

void download(const Symbols &symbols, const Timing &timing) {
    Context &context = *symbols.at(0)->context;
    context.follow(timing.earlier);
    const Call call(symbols);
    raise_failure(symbols);
    if (!timing.lane) {
        end_abandoned_downloads(context);
    }
    std::vector<Share> shares = shares_of(symbols);
    with_refreshed(shares, [&] { fetch(symbols, shares, timing); });
    if (timing.lane) {
        for (Symbol *symbol : symbols) {
            symbol->is_downloading = true;
            symbol->lane = timing.lane;
            context.downloads.push_back(nb::find(symbol));
            symbol->stream = nb::borrow(timing.stream);
        }
        return;
    }
    for_each_sound(shares, [](Share &share) { share.unpack(); });
    for (Symbol *symbol : symbols) {
        symbol->lane.reset();
        symbol->forget_retired();
    }
    context.free_dropped();
    raise_failure(symbols);
}

void end_abandoned_downloads(Context &context) {
    for (size_t i = 0; i < context.downloads.size(); i++) {
        Symbol *symbol = nb::inst_ptr<Symbol>(context.downloads[i]);
        const std::optional<Lane> lane = symbol->lane;
        // Another symbol's wait will end this download too, and must not be forestalled.
        const auto is_awaited = [&](nb::handle other) {
            return nb::inst_ptr<Symbol>(other)->lane == lane && Py_REFCNT(other.ptr()) > 1;
        };
        if (!lane || !(lane == Lane(lane->stream)) ||
            std::any_of(context.downloads.begin(), context.downloads.end(), is_awaited)) {
            continue;
        }
        const nb::object kept = context.downloads[i];
        for (nb::handle other : context.downloads) {
            if (Symbol *own = nb::inst_ptr<Symbol>(other);
                own->lane == lane && own->registry() == symbol->registry()) {
                own->failure = nb::none();
            }
        }
        try {
            context.follow(nb::make_tuple(lane->stream));
            deliver(*symbol, *lane);
        } catch (const nb::python_error &error) { // which has nobody to go to
            if (!error.matches(PyExc_Exception)) {
                throw;
            }
        }
        i -= !symbol->is_downloading; // the next has taken its place
    }
}

void wait(const Symbols &symbols) {
    Context &context = *symbols.at(0)->context;
    // Other threads go on meanwhile.
    for (const Symbol *symbol : symbols) {
        if (symbol->lane && symbol->resident) {
            const bool is_own = symbol->lane == Lane(symbol->lane->stream);
            if (!is_own && symbol->is_downloading) {
                fail(DEVSYM_ERROR_STATE, '"' + symbol->name +
                                             "\" is downloading in another thread's default "
                                             "stream, so only that thread can wait for it");
            }
            context.follow(nb::make_tuple(is_own ? symbol->lane->stream : UINTPTR_MAX));
        }
    }
    const Call call(symbols, Call::allows_download);
    for (Symbol *symbol : symbols) {
        if (const std::optional<Lane> lane = symbol->lane) {
            if (lane == Lane(lane->stream)) {
                deliver(*symbol, *lane);
            } else if (!symbol->is_downloading) {
                symbol->lane.reset();
            }
        }
        symbol->forget_retired();
    }
    raise_failure(symbols);
}

nb::object download_copy(Symbol &symbol, nb::handle earlier) {
    symbol.context->follow(earlier);
    const Call call({&symbol});
    void *copy = nullptr;
    check(without_gil(
        [&] { return devsym_download_copy(symbol.registry(), symbol.c_name(), &copy); }));
    const nb::capsule keeper(copy, [](void *memory) noexcept { devsym_free_copy(memory); });
    return symbol.image->read_copy(*symbol.root.type, static_cast<char *>(copy), keeper);
}

nb::bytes value_of(Symbol &symbol, nb::handle earlier) {
    symbol.context->follow(earlier);
    const Call call({&symbol}, Call::allows_download);
    std::vector<Share> shares = shares_of({&symbol});
    std::vector<char> bytes(symbol.root.type->size_bytes);
    with_refreshed(shares, [&] {
        check(without_gil([&] {
            return devsym_device_value(symbol.registry(), symbol.c_name(), bytes.data(),
                                       bytes.size());
        }));
    });
    return nb::bytes(bytes.data(), bytes.size());
}
