// A symbol's life: its creation, its uploads, and its release.
#include "symbol.h"

#include <devsym/module.h>
#include <devsym/snapshot.h>

#include <algorithm>
#include <utility>

int Symbol::traverse(visitproc visit, void *arg) const {
    for (const nb::object *member : {&compiled, &value, &image_object, &stream, &failure}) {
        Py_VISIT(member->ptr());
    }
    return 0;
}

Call::Call(Symbols called, Pending pending)
    : symbols(std::move(called)), held(symbols.at(0)->context->lock()) {
    for (const Symbol *symbol : symbols) {
        const char *obstacle = !symbol->resident ? "is closed"
                               : symbol->is_busy ? "is in the middle of a call"
                               : symbol->is_downloading && pending == refuses_download
                                   ? "has a download pending; call wait() first"
                                   : nullptr;
        if (obstacle) {
            fail(DEVSYM_ERROR_STATE, '"' + symbol->name + "\" " + obstacle);
        }
    }
    for (Symbol *symbol : symbols) {
        symbol->is_busy = true;
    }
}

Call::~Call() {
    for (Symbol *symbol : symbols) {
        symbol->is_busy = false;
    }
}

namespace {

// ---- Uploads ----

// After this many uploads in a stream have replaced tensors, or this many symbols were dropped, a
// call in a stream waits so that their memory can go.
constexpr int max_unfreed = 16;

struct Draft {
    std::shared_ptr<Company> company;
    nb::object object;
    Image *image = nullptr;
};

std::shared_ptr<Company> new_company(const Types &types) {
    auto company = std::make_shared<Company>();
    if (types.pools) {
        company->pools_host = Region(types.pools->size_bytes, types.pools->alignment);
    }
    return company;
}

// Overwrites the roots, and the memory of `previous`.
void pack(const Symbols &symbols, const Timing &timing, const Image *previous, Draft &draft) {
    const Context &context = *symbols[0]->context;
    auto *image = new Image(*symbols[0]->types, context.device);
    draft.object = nb::cast(draft.image = image, nb::rv_policy::take_ownership);
    std::vector<Root *> roots;
    for (Symbol *symbol : symbols) {
        roots.push_back(&symbol->root);
        if (symbols.size() > 1) {
            image->root_names.push_back(symbol->name);
        }
    }
    const uintptr_t stream = timing.lane ? timing.lane->stream : 0, legacy_stream = 1;
    Consumer consumer = {context.device, stream ? stream : legacy_stream, {}};
    context.enter(
        [&] { image->pack(roots, draft.company->pools_host.bytes.get(), consumer, previous); });
    nb::list producers;
    for (const uintptr_t producer : consumer.producers) {
        producers.append(producer == legacy_stream ? 0 : producer);
    }
    if (context.device >= 0) {
        context.order(producers, stream);
    }
}

void attach_pools(const Symbol &first, Company &company) {
    Context &context = *first.context;
    Registry &registry = *first.resident->registry;
    std::shared_ptr<Resident> pools = context.new_resident();
    pools->name = first.name.substr(0, 64) + "'s nodes#" + std::to_string(++context.last_serial);
    pools->types = first.types->built_types;
    check(without_gil([&] {
        return devsym_register_object(registry.handle, pools->name.c_str(),
                                      first.types->pools->built, company.pools_host.bytes.get());
    }));
    pools->registry = &registry;
    company.pools = std::move(pools);
}

void set_facts(Company &company, const std::shared_ptr<const Facts> &facts) {
    company.facts = facts;
    company.context = facts->context();
}

void send(const Symbols &symbols, const Draft &draft, const Timing &timing) {
    Company &company = *draft.company;
    // The pools come first, so that the library has met their structs when it follows the roots.
    std::vector<const char *> names;
    // Setting a context costs the library its plans. It looks up foreign addresses in each call.
    bool needs_context =
        !company.facts || company.facts->read_only != draft.image->facts->read_only;
    if (!company.pools && draft.image->has_pooled_structs()) {
        attach_pools(*symbols[0], company);
        needs_context = true;
    }
    if (company.pools) {
        names.push_back(company.pools->name.c_str());
    }
    for (const Symbol *symbol : symbols) {
        names.push_back(symbol->c_name());
        needs_context |= symbol->company != draft.company;
    }
    set_facts(company, draft.image->facts);
    const auto attempt = [&] {
        devsym_registry *registry = symbols[0]->registry();
        for (size_t i = 0; needs_context && i < names.size(); i++) {
            if (const devsym_status status =
                    devsym_set_context(registry, names[i], &company.context)) {
                return status;
            }
        }
        return timing.lane ? devsym_upload_async(registry, names.data(), names.size(),
                                                 stream_of(timing.lane->stream))
                           : devsym_upload_list(registry, names.data(), names.size());
    };
    Context &context = *symbols[0]->context;
    devsym_status status = without_gil(attempt);
    if (status == DEVSYM_ERROR_NO_MEMORY && context.dropped_count() > 0) {
        context.free_dropped();
        status = without_gil(attempt);
    }
    check(status);
}

// Kernels that were queued before an upload in a stream may still use the tensors it replaced.
void retire_tensors(Resident &resident, const Image &next) {
    const std::vector<uint64_t> &foreign = next.facts->foreign;
    const size_t before = resident.retired.size();
    for (const auto &[keeper, address] : resident.tensors) {
        if (!std::binary_search(foreign.begin(), foreign.end(), address)) {
            resident.retired.push_back(keeper);
        }
    }
    resident.retiring_uploads += resident.retired.size() > before;
}

void commit(const Symbols &symbols, const Draft &draft, const Timing &timing) {
    // Letting go of these may run any Python code, so that comes last.
    std::vector<nb::object> garbage;
    std::vector<decltype(Resident::tensors)> old_tensors;
    std::vector<std::shared_ptr<Company>> companies;
    for (NodeId i = 0; i < symbols.size(); i++) {
        Symbol &symbol = *symbols[i];
        if (timing.lane) {
            retire_tensors(*symbol.resident, *draft.image);
        }
        if (symbol.image) {
            symbol.image->forget_root(symbol.node);
        }
        old_tensors.push_back(std::move(symbol.resident->tensors));
        symbol.resident->tensors =
            i + 1 < symbols.size() ? draft.image->tensors : std::exchange(draft.image->tensors, {});
        garbage.push_back(std::exchange(symbol.image_object, draft.object));
        garbage.push_back(std::exchange(symbol.stream, nb::borrow(timing.stream)));
        companies.push_back(std::exchange(symbol.company, draft.company));
        symbol.image = draft.image;
        symbol.node = i;
        symbol.lane = timing.lane;
        symbol.generation++;
    }
    draft.image->symbol_count = symbols.size();
    draft.company->was_restored = false;
    for (const Symbol *symbol : symbols) {
        // A blocking call on the symbol comes after its uploads, and so after those kernels.
        if (timing.lane && symbol->resident->retiring_uploads >= max_unfreed) {
            char byte = 0;
            check(without_gil([&] {
                return devsym_read(symbol->registry(), symbol->c_name(), symbol->root.host, &byte,
                                   1);
            }));
            symbol->forget_retired();
        } else if (!timing.lane) {
            symbol->forget_retired();
        }
    }
}

// An image's memory can be reused only if all its symbols leave it.
const Image *find_reusable(const Symbols &symbols) {
    const Image *image = symbols[0]->image;
    const size_t count = std::count_if(symbols.begin(), symbols.end(), [&](const Symbol *symbol) {
        return symbol->image == image;
    });
    return count == image->symbol_count ? image : nullptr;
}

void free_dropped(Context &context, const Timing &timing) {
    const size_t abandoned =
        std::count_if(context.downloads.begin(), context.downloads.end(),
                      [](nb::handle symbol) { return Py_REFCNT(symbol.ptr()) == 1; });
    if (!timing.lane || context.dropped_count() + abandoned >= max_unfreed) {
        end_abandoned_downloads(context);
        context.free_dropped();
    }
}

// ---- Creation and release ----

// The values are those of devsym._handles.CodeKind.
enum class CodeKind {
    module = 1,
    library,
    kernel
};

void attach(Symbol &symbol, Registry &registry, nb::handle code) {
    const int kind = code.is_none() ? 0 : nb::cast<int>(nb::int_(code[0]));
    const uintptr_t handle = code.is_none() ? 0 : nb::cast<uintptr_t>(code[1]);
    const devsym_type *type = symbol.root.type->built;
    const char *name = symbol.c_name();
    void *host = symbol.root.host;
    check(without_gil([&] {
        switch (static_cast<CodeKind>(kind)) {
        case CodeKind::module:
            return devsym_register_in_module(registry.handle, name, type, host,
                                             reinterpret_cast<CUmod_st *>(handle));
        case CodeKind::library:
            return devsym_register_in_library(registry.handle, name, type, host,
                                              reinterpret_cast<CUlib_st *>(handle));
        case CodeKind::kernel:
            return devsym_register_beside(registry.handle, name, type, host,
                                          reinterpret_cast<CUfunc_st *>(handle));
        default:
            return devsym_register_object(registry.handle, name, type, host);
        }
    }));
    symbol.resident->registry = &registry;
    registry.names.insert(symbol.name);
}

nb::object new_symbol(Context &context, nb::handle compiled, nb::handle root, nb::handle code) {
    auto *symbol = new Symbol;
    nb::object object = nb::cast(symbol, nb::rv_policy::take_ownership);
    symbol->context = &context;
    symbol->compiled = nb::borrow(compiled);
    symbol->types = nb::cast<const Types *>(compiled[0]);
    symbol->value = root[1];
    symbol->root = {&(*symbol->types)[root[0]], symbol->value, nb::cast<bool>(root[2]), {}};
    symbol->name = root[3].is_none() ? symbol->root.type->name.substr(0, 64) + "#" +
                                           std::to_string(++context.last_serial)
                                     : text_of(root[3]);
    symbol->resident = context.new_resident();
    symbol->resident->name = symbol->name;
    symbol->resident->types = symbol->types->built_types;
    if (!code.is_none()) {
        symbol->resident->code = nb::borrow(code);
        symbol->key = nb::make_tuple(code[0], code[1], root[3]);
    }
    return object;
}

// The symbol that has the same global now, or None.
nb::object find_earlier(const Symbol &symbol) {
    const nb::dict &globals = symbol.context->globals;
    if (!symbol.key.is_valid() || !globals.contains(symbol.key)) {
        return nb::none();
    }
    nb::object earlier = globals[symbol.key];
    const size_t size_bytes = nb::cast<Symbol &>(earlier).root.type->size_bytes;
    if (size_bytes != symbol.root.type->size_bytes) {
        fail(DEVSYM_ERROR_TYPE, "bind \"" + symbol.name + "\": the variable has " +
                                    std::to_string(size_bytes) + " bytes, but the value has " +
                                    std::to_string(symbol.root.type->size_bytes));
    }
    return earlier;
}

// Only a global that was not bound can turn out to be wrong, so those come first. Then bad input
// leaves the earlier bindings alone.
void attach_all(const Symbols &symbols, nb::handle code) {
    std::vector<nb::object> earlier;
    for (const Symbol *symbol : symbols) {
        earlier.push_back(find_earlier(*symbol));
    }
    Registry &registry = symbols[0]->context->find_registry([&](const Registry &candidate) {
        for (size_t i = 0; i < symbols.size(); i++) {
            const bool is_leaving = !earlier[i].is_none() &&
                                    nb::cast<Symbol &>(earlier[i]).resident->registry == &candidate;
            if (!is_leaving && candidate.names.count(symbols[i]->name)) {
                return false;
            }
        }
        return true;
    });
    for (const bool was_bound : {false, true}) {
        for (size_t i = 0; i < symbols.size(); i++) {
            if (earlier[i].is_none() == was_bound) {
                continue;
            }
            if (was_bound) {
                close({nb::cast<Symbol *>(earlier[i])}, nb::tuple());
            }
            attach(*symbols[i], registry, code);
        }
    }
}

// A view of a struct keeps the whole symbol, unless that is a global.
std::vector<Resident *> list_unused(const Symbols &symbols) {
    std::vector<Resident *> unused;
    std::unordered_map<Company *, long> leaving;
    for (const Symbol *symbol : symbols) {
        const std::shared_ptr<Company> &company = symbol->company;
        if (symbol->resident.use_count() == 1) {
            unused.push_back(symbol->resident.get());
            if (company->pools && ++leaving[company.get()] == company.use_count()) {
                unused.push_back(company->pools.get());
            }
        }
    }
    return unused;
}

void release(const Symbols &symbols) {
    // Letting go of these may run any Python code, so that comes last.
    std::vector<nb::object> garbage;
    std::vector<std::shared_ptr<Resident>> residents;
    std::vector<std::shared_ptr<Company>> companies;
    const Call call(symbols);
    check(Context::release(list_unused(symbols), false));
    for (Symbol *symbol : symbols) {
        residents.push_back(std::move(symbol->resident));
        companies.push_back(std::move(symbol->company));
        std::exchange(symbol->image, nullptr)->forget_root(symbol->node);
        garbage.push_back(std::move(symbol->image_object));
        garbage.push_back(std::move(symbol->stream));
        if (symbol->key.is_valid()) {
            garbage.push_back(symbol->context->globals.attr("pop")(symbol->key, nb::none()));
        }
    }
}

} // namespace

nb::list create(Context &context, nb::handle compiled, nb::handle roots, nb::handle code,
                const Timing &timing) {
    context.follow(timing.earlier);
    const auto held = context.lock();
    // A binding that failed may still have the global.
    code.is_none() ? free_dropped(context, timing) : context.free_dropped();
    nb::list objects;
    Symbols symbols;
    for (nb::handle root : roots) {
        const nb::object object = new_symbol(context, compiled, root, code);
        objects.append(object);
        symbols.push_back(nb::inst_ptr<Symbol>(object));
    }
    Draft draft = {new_company(*symbols.at(0)->types), {}};
    pack(symbols, timing, nullptr, draft);
    attach_all(symbols, code);
    send(symbols, draft, timing);
    commit(symbols, draft, timing);
    for (size_t i = 0; !code.is_none() && i < symbols.size(); i++) {
        context.globals[symbols[i]->key] = objects[i];
    }
    return objects;
}

void upload(const Symbols &symbols, const Timing &timing) {
    Context &context = *symbols.at(0)->context;
    context.follow(timing.earlier);
    const Call call(symbols);
    free_dropped(context, timing);
    const Image *previous = find_reusable(symbols);
    Regions regions = previous ? previous->regions() : Regions();
    for (const Symbol *symbol : symbols) {
        if (symbol->root.memory.bytes && symbol->image != previous) {
            regions.push_back(symbol->root.memory);
        }
    }
    Draft draft = {previous ? symbols[0]->company : new_company(*symbols[0]->types), {}};
    if (previous && draft.company->pools_host.bytes) {
        regions.push_back(draft.company->pools_host);
    }
    const Saved before(std::move(regions));
    try {
        pack(symbols, timing, previous, draft);
        send(symbols, draft, timing);
    } catch (...) {
        before.restore();
        for (const Symbol *symbol : symbols) {
            set_facts(*symbol->company, symbol->image->facts);
            (void)without_gil([&] {
                return devsym_set_context(symbol->registry(), symbol->c_name(),
                                          &symbol->company->context);
            });
        }
        throw;
    }
    commit(symbols, draft, timing);
}

void close(const Symbols &all, nb::handle earlier) {
    Context &context = *all.at(0)->context;
    const auto list_open = [&] {
        Symbols symbols;
        std::copy_if(all.begin(), all.end(), std::back_inserter(symbols),
                     [](const Symbol *symbol) { return symbol->resident != nullptr; });
        return symbols;
    };
    if (context.is_inherited || list_open().empty()) {
        return;
    }
    context.follow(earlier);
    const auto held = context.lock();
    const Symbols symbols = list_open();
    const auto is_pending = [](const Symbol *symbol) { return symbol->is_downloading; };
    const auto has_news = [](const Symbol *symbol) {
        return symbol->is_downloading || symbol->failure.is_valid();
    };
    try {
        if (std::any_of(symbols.begin(), symbols.end(), has_news)) {
            wait(symbols);
        }
    } catch (...) {
        if (std::none_of(symbols.begin(), symbols.end(), is_pending)) {
            release(symbols);
        }
        throw;
    }
    if (!symbols.empty()) {
        release(symbols);
    }
    end_abandoned_downloads(context);
    context.free_dropped();
}

// ---- Kernel arguments and snapshots ----

uintptr_t pointer_of(Symbol &symbol) {
    const Call call({&symbol}, Call::allows_download);
    void *address = nullptr;
    check(without_gil([&] {
        return devsym_device_pointer(symbol.registry(), symbol.c_name(), nullptr, &address);
    }));
    return reinterpret_cast<uintptr_t>(address);
}

void move_snapshot(Symbol &symbol, const char *path, bool is_restore, nb::handle earlier) {
    symbol.context->follow(earlier);
    const Call call({&symbol});
    const char *name = symbol.c_name();
    check(without_gil([&] {
        return is_restore ? devsym_restore(symbol.registry(), &name, 1, path, nullptr)
                          : devsym_save(symbol.registry(), &name, 1, path, nullptr);
    }));
    symbol.generation += is_restore;
    symbol.company->was_restored |= is_restore;
}
