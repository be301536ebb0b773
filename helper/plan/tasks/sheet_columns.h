/* A sample sheet with the meaning of its headings: the variable that each column becomes. */
#pragma once

#include "plan/rule.h"
#include "plan/tasks/sheet.h"

/* dsub's task files say in the header what a column is for. */
struct purpose {
    const char *flag;
    const char *folder; /* NULL: it names no file */
    enum rule_kind kind;
    bool is_tree;
};

struct column {
    char *name;     /* in upper case, with '_' for all else; "" if it has no heading */
    char *own_name; /* of dsub's variable, as written */
    const struct purpose *purpose;
};

struct sheet_table {
    struct sheet sheet;
    struct column *columns;
    size_t count;
};

/* Free the table even if this fails. */
int table_load(struct sheet_table *table, const char *path, struct error *error);
void table_free(struct sheet_table *table);
