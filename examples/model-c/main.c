/* Reads smudged digits with a compiled model. `./run` builds and runs it.
 *
 *   digits MODULE [DEVICE]
 */

#include <halvik.h>
#include <stdio.h>
#include <stdlib.h>

enum { IMAGES = 4, HEIGHT = 5, WIDTH = 3, DIGITS = 10 };

/* '#' is ink, ' ' is paper, and '.' is a smudge. */
static const char *const PAGE[HEIGHT] = {
    "##. ### # # ###",
    "  # # #.#.#   #",
    "### #.# ### .# ",
    "#.  # #   #  # ",
    "### ###  .#  . ",
};

static void check(halvik_status_t status) {
  if (status != HALVIK_OK) {
    fprintf(stderr, "error: %s\n", halvik_last_error());
    exit(EXIT_FAILURE);
  }
}

static void scan(float pixels[IMAGES][HEIGHT][WIDTH]) {
  for (int image = 0; image < IMAGES; image++)
    for (int y = 0; y < HEIGHT; y++)
      for (int x = 0; x < WIDTH; x++) {
        char mark = PAGE[y][image * (WIDTH + 1) + x];
        pixels[image][y][x] = mark == '#' ? 1.0f : mark == ' ' ? -1.0f : -0.25f;
      }
}

int main(int argc, char **argv) {
  if (argc < 2 || argc > 3) {
    fprintf(stderr, "usage: %s MODULE [DEVICE]\n", argv[0]);
    return 2;
  }

  /* Once: load the module, and set it up on a device. */
  halvik_registry_t *registry;
  halvik_module_t *module;
  halvik_device_t *device;
  halvik_context_t *context;
  halvik_function_t *classify;
  check(halvik_registry_create(&registry));
  check(halvik_module_open(argv[1], &module));
  check(argc == 3 ? halvik_device_open(registry, argv[2], &device)
                  : halvik_device_open_for_module(registry, module, &device));
  check(halvik_context_create(device, module, &context));
  check(halvik_context_function(context, "classify", &classify));

  /* For each call: copy the input to the device, call, and copy the result back. */
  float pixels[IMAGES][HEIGHT][WIDTH], probabilities[IMAGES][DIGITS];
  const uint64_t shape[] = {IMAGES, HEIGHT * WIDTH};
  halvik_tensor_t *images;
  scan(pixels);
  check(halvik_tensor_create(device, HALVIK_ELEMENT_F32, shape, 2, pixels, sizeof pixels, &images));
  halvik_value_t argument = halvik_tensor_value(images), result;
  check(halvik_function_call(classify, NULL, &argument, 1, &result, 1));
  check(halvik_tensor_read(result.of.tensor, probabilities, sizeof probabilities));

  for (int y = 0; y < HEIGHT; y++) puts(PAGE[y]);
  for (int image = 0; image < IMAGES; image++) {
    int best = 0;
    for (int digit = 1; digit < DIGITS; digit++)
      if (probabilities[image][digit] > probabilities[image][best]) best = digit;
    printf("%d (%.0f%%)\n", best, 100 * probabilities[image][best]);
  }

  /* Handles can go in any order. */
  const void *handles[] = {registry, module, device, context, classify, images, result.of.tensor};
  for (size_t i = 0; i < sizeof handles / sizeof *handles; i++) check(halvik_release(handles[i]));
  return 0;
}
