/* Reads Azure's listings. */
#pragma once

#include "stores/store.h"

/* With a hierarchical namespace, a directory is an empty blob with this metadata. */
#define BLOB_FOLDER "hdi_isfolder"

/* A directory's key gains a slash. The page's cursor becomes the parameter that asks for the next.
 */
int blob_read_page(const struct buffer *document, struct page *page, struct error *error);
