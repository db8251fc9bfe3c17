/* A user's C++ program, for the host back end. */
#include <devsym/devsym.hpp>

using rows = std::vector<std::vector<int>>;

DEVSYM_KERNEL(count_up, size_t i, rows *table) {
    devsym::view(devsym::view(*table)[i])[0]++;
}

int main() {
    try {
        rows table = {{1}, {2, 3}};
        devsym::on_device copy(table);
        DEVSYM_LAUNCH(count_up, table.size(), copy.get());
        copy.download();
        return table == rows{{2}, {3, 3}} ? 0 : 1;
    } catch (const std::exception &) {
        return 2;
    }
}
