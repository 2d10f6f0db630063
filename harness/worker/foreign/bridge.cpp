// Evaluate a Stan model at many points: read requests from stdin, and write replies to stdout. `bridge.py` sends them.
//
// CmdStan's own log_prob method starts a process for each batch, stops at the first rejected point, and cannot
// constrain a point. This file is linked with the same object file as CmdStan's executable. It is a process and not a
// library, since Python may already have loaded an older C++ runtime than CmdStan's compiler needs.

#include <stan/model/model_base.hpp>
#include <stan/io/json/json_data.hpp>
#include <stan/math/rev/core.hpp>
#include <stan/services/util/create_rng.hpp>

#include <cstdint>
#include <cstdio>
#include <limits>
#include <memory>
#include <sstream>

stan::model::model_base& new_model(stan::io::var_context& data, unsigned int seed, std::ostream* messages);

namespace {

using Model = stan::model::model_base;
using Table = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

enum Operation : std::int64_t { LOAD, EVALUATE, EVALUATE_WITHOUT_JACOBIAN, GRADIENT, CONSTRAIN, UNCONSTRAIN };

// `text_size` bytes of JSON data follow, and then a table of doubles with `row_count` rows and `input_width` columns.
// `block_count` is 1 for the parameters, 2 to add the transformed parameters, and 3 for the generated quantities too.
struct Request {
  Operation operation;
  std::int64_t text_size, row_count, input_width, output_width, block_count, seed;
};

// `text_size` bytes of a message follow, and then a table of doubles with `row_count` rows and `output_width` columns.
struct Reply {
  std::int64_t has_failed, text_size;
};

// Three lines: the names of the unconstrained coordinates, those of the output's elements, and each variable's shape.
std::string describe_model(const Model& model) {
  std::vector<std::string> coordinates, elements, variables;
  std::vector<std::vector<size_t>> shapes;
  model.unconstrained_param_names(coordinates, false, false);
  model.constrained_param_names(elements, true, true);
  model.get_param_names(variables, true, true);
  model.get_dims(shapes, true, true);
  std::ostringstream text;
  for (const auto& name : coordinates) text << name << ' ';
  text << '\n';
  for (const auto& name : elements) text << name << ' ';
  text << '\n';
  for (size_t index = 0; index < variables.size(); ++index) {
    text << variables[index];
    for (size_t length : shapes[index]) text << ',' << length;
    text << ' ';
  }
  return text.str();
}

void compute_row(const Model& model, const Request& request, stan::rng_t& rng, Eigen::VectorXd input,
                 Eigen::VectorXd& output) {
  switch (request.operation) {
    case EVALUATE:
      output[0] = model.log_prob_jacobian(input, nullptr);
      break;
    case EVALUATE_WITHOUT_JACOBIAN:
      output[0] = model.log_prob(input, nullptr);
      break;
    case GRADIENT: {
      stan::math::nested_rev_autodiff tape;
      Eigen::Matrix<stan::math::var, Eigen::Dynamic, 1> point = input;
      stan::math::grad(model.log_prob_propto_jacobian(point, nullptr).vi_);
      output = point.adj();
      break;
    }
    case CONSTRAIN:
      model.write_array(rng, input, output, request.block_count > 1, request.block_count > 2, nullptr);
      break;
    default:
      model.unconstrain_array(input, output, nullptr);
  }
}

// Fill `outputs`, and return the reason of the last rejection. Stan rejects a point with std::domain_error, and what it
// has not written by then stays NaN. Any other exception, such as an index out of range, is a fault of the program.
std::string compute_rows(const Model& model, const Request& request, const Table& inputs, Table& outputs) {
  std::string rejection;
  auto rng = stan::services::util::create_rng(request.seed, 1);
  for (Eigen::Index index = 0; index < inputs.rows(); ++index) {
    Eigen::VectorXd output = outputs.row(index);
    try {
      compute_row(model, request, rng, inputs.row(index), output);
    } catch (const std::domain_error& error) {
      rejection = error.what();
    }
    if (output.size() == outputs.cols()) outputs.row(index) = output;
  }
  return rejection;
}

}  // namespace

int main() {
  std::unique_ptr<Model> model;
  for (Request request; std::fread(&request, sizeof request, 1, stdin) == 1;) {
    std::string data(request.text_size, ' '), message;
    Table inputs(request.row_count, request.input_width);
    Table outputs = Table::Constant(request.row_count, request.output_width, std::numeric_limits<double>::quiet_NaN());
    std::fread(data.data(), 1, data.size(), stdin);
    std::fread(inputs.data(), sizeof(double), inputs.size(), stdin);
    Reply reply{};
    try {
      if (request.operation == LOAD) {
        std::istringstream stream(data);
        stan::json::json_data context(stream);
        model.reset(&new_model(context, request.seed, nullptr));
        message = describe_model(*model);
      } else {
        message = compute_rows(*model, request, inputs, outputs);
      }
    } catch (const std::exception& error) {
      reply.has_failed = true;
      message = error.what();
    }
    reply.text_size = message.size();
    std::fwrite(&reply, sizeof reply, 1, stdout);
    std::fwrite(message.data(), 1, message.size(), stdout);
    std::fwrite(outputs.data(), sizeof(double), outputs.size(), stdout);
    std::fflush(stdout);
  }
}
