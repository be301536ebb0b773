/* The text of a list of files, as find, ls, Windows or a spreadsheet writes it. */
#pragma once

#include "common/text.h"
#include "plan/location.h"

#define LIST_FILES_ADVICE "list its files, as `find . -type f` does"

/*
 * Fills the empty `names` with clean paths below `root`, each once and sorted by
 * list_text_compare(). A directory of another path is left out. `bytes` is used up.
 */
int list_text_parse(struct buffer *bytes, const struct location *root, struct strings *names,
                    struct error *error);
/* For pointers to names. What a directory holds comes right after it. */
int list_text_compare(const void *left, const void *right);
