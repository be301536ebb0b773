/* A sample sheet with the meaning of its headings: the variable that each column becomes. */
#pragma once

#include "plan/rule.h"
#include "plan/tasks/sheet.h"

#define ROW_VARIABLE COLUMN_PREFIX "ROW"

/* dsub's task files say in the header what a column is for. */
struct purpose {
    const char *flag;
    const char *folder; /* NULL: it names no file */
    enum rule_kind kind;
    bool is_tree;
};

struct column {
    char *name;      /* in upper case, with '_' for all else; "" if it becomes no variable */
    char *lost_name; /* the name that it would have had, if that is taken */
    char *own_name;  /* of dsub's variable, as written */
    const struct purpose *purpose;
};

struct sheet_table {
    struct sheet sheet;
    struct column *columns;
    size_t count;
};

/* Free the table even if this fails. */
int table_load(struct sheet_table *table, const char *path, struct error *error);
/* The column that a variable stands for, or NULL. */
const struct column *table_find(const struct sheet_table *table, const char *variable);
bool table_is_row_number(const char *variable);
const char *table_cell(const struct sheet_table *table, size_t row, const struct column *column);
/* Refuses a variable that would stand for a column, had that not lost its name. */
int table_refuse_unusable(const struct sheet_table *table, const char *variable,
                          struct error *error);
/* Adds the columns' names to the error, and the likeliest for `typed`. Returns -1. */
int table_suggest(const struct sheet_table *table, const char *typed, struct error *error);
char *table_name_after(const char *heading);
bool column_moves_files(const struct column *column);
void table_free(struct sheet_table *table);
