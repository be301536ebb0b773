/* libFuzzer's way in. $FUZZ_TARGET names the target. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    static char *target;
    if (!target) {
        target = text_copy(getenv("FUZZ_TARGET"));
        fuzz_begin();
    }
    fuzz_run(target, bytes, length);
    return 0;
}
