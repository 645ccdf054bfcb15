// Scores each line of stdin, and prints the words that lie nearest to its first word.
//   c++ example.cpp -o example $(pkg-config --cflags --libs weft)
//   ./example lm.weft vectors.bin < text.txt
#include <weft.h>

#include <iostream>
#include <stdexcept>

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: example MODEL VECTORS < TEXT");
  const weft::Model model(argv[1]);
  const weft::Vectors vectors(argv[2]);
  for (std::string line; std::getline(std::cin, line);) {
    const weft::Score score = model.score({line}).front();
    std::cout << std::fixed << score.total;
    for (const weft::NearWord& near : vectors.nearest(score.tokens[0].text, 3))
      std::cout << '\t' << near.word;
    std::cout << '\n';
  }
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
