/* The list of a rule's files=: the paths that it names below the rule's root. Any thread may use
 * it. */
#pragma once

#include "common/text.h"
#include "plan/location.h"

struct file_list;

enum list_use {
    LIST_READ_ONCE,
    LIST_FROM_PIPE,  /* the same, and it need not be a regular file */
    LIST_MAY_CHANGE, /* a script writes it, so each file_list_read() looks again */
};

/* As the path of a list that may come from a pipe. */
#define LIST_ON_STANDARD_INPUT "/dev/stdin"

/* It names nothing until it has been read. */
struct file_list *file_list_new(const char *path, enum list_use use);
/* Fails with ERROR_ABSENT if there is no such file. `root` is what its paths lie below. */
int file_list_read(struct file_list *list, const struct location *root, struct error *error);
const char *file_list_path(const struct file_list *list);
/* Of its bytes; 0 unless the latest reading succeeded. */
uint64_t file_list_hash(struct file_list *list);
bool file_list_has(struct file_list *list, const char *name);
/* Each name once, with those of one directory together. */
void file_list_copy_names(struct file_list *list, struct strings *names);
void file_list_free(struct file_list *list);
