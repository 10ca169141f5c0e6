// The grammar of modules, functions, declarations and statements.
#include <algorithm>
#include <utility>

#include "base/fault.hpp"
#include "base/text.hpp"
#include "ptx/lexer.hpp"
#include "ptx/operands.hpp"
#include "ptx/syntax.hpp"

namespace twofour::emulator::ptx {
namespace {

using enum Token::Kind;

constexpr Word kLargestCount = Word{1} << 32U;  // of array elements, registers, files and lines
constexpr Word kLargestAlignment = Word{1} << 16U;

class Parser {
 public:
  explicit Parser(Module& module) : module_(module), lexer_(module.source, module.origin) {}

  void parse_module() {
    parse_header();
    while (!lexer_.at(kEnd)) {
      if (parse_annotation()) continue;
      const bool external = lexer_.accept(".extern");
      if (!external) lexer_.accept(".visible .weak .common");
      if (is_among(lexer_.peek().text, ".entry .func")) {
        parse_function();
      } else if (is_among(lexer_.peek().text, ".global .const .shared")) {
        for (Variable& variable : parse_declaration()) {
          variable.external = external;
          module_.variables.push_back(std::move(variable));
        }
      } else {
        lexer_.fail_expecting("a kernel, a function or a variable");
      }
    }
  }

 private:
  void parse_header() {
    lexer_.expect(".version");
    const Lexer at_version = lexer_;
    const Operand version = parse_operand(lexer_);
    const double number = version.kind == Operand::Kind::kDouble ? decode(kF64, version.value) : 0;
    if (!(number >= 1 && number < 100)) at_version.fail_expecting("a version such as 8.5");
    module_.version = static_cast<unsigned>(number * 10 + 0.25);

    lexer_.expect(".target");
    const std::string_view target = lexer_.peek().text;
    if (target.starts_with("sm_")) {
      for (const char c : target.substr(3, 3)) {
        if (c >= '0' && c <= '9') module_.target = module_.target * 10 + (c - '0');
      }
    }
    module_.is_specific = target.ends_with('a');
    if (module_.target == 0) lexer_.fail_expecting("a target such as sm_80");
    lexer_.take();
    while (lexer_.accept(",")) lexer_.expect(kName, "a target option");

    lexer_.expect(".address_size");
    lexer_.expect("64");
  }

  // Directives that do not change what the code computes.
  bool parse_annotation() {
    if (lexer_.accept(".pragma")) {
      do {
        lexer_.expect(kString, "a string");
      } while (lexer_.accept(","));
      lexer_.expect(";");
    } else if (lexer_.accept(".file")) {
      const Word index = count();
      const std::string_view quoted = lexer_.expect(kString, "a file name");
      module_.files[index] = quoted.substr(1, quoted.size() - 2);
      while (lexer_.accept(",")) lexer_.expect(kNumber, "a number");
    } else if (lexer_.accept(".loc")) {
      parse_location();
    } else if (lexer_.accept(".section")) {
      skip_past("}");
    } else {
      return false;
    }
    return true;
  }

  void parse_location() {
    const Position position{count(), count(), count()};
    innermost_ = outermost_ = {position[0], position[1]};
    while (lexer_.accept(",")) {
      if (lexer_.accept("inlined_at")) {
        const Position caller{count(), count(), count()};
        outermost_ =
            outermost_of_.try_emplace(caller, Location{caller[0], caller[1]}).first->second;
      } else {
        lexer_.expect("function_name");
        parse_operand(lexer_);
      }
    }
    outermost_of_[position] = outermost_;
  }

  void parse_function() {
    Function function;
    function.line = lexer_.peek().line;
    function.is_kernel = lexer_.take().text == ".entry";
    if (!function.is_kernel) function.results = parse_parameters();
    function.name = lexer_.expect(kName, "a name");
    function.parameters = parse_parameters();
    parse_launch_bounds(function);
    if (lexer_.accept(";")) return;
    if (module_.functions.contains(function.name)) lexer_.fail(function.name + " is defined twice");
    lexer_.expect("{");
    innermost_ = outermost_ = {};
    function.body = parse_scope(0);
    Statement& implied = function.body.emplace_back();
    implied.name = "ret";
    implied.line = closing_line_;
    const std::string name = function.name;
    module_.functions.emplace(name, std::move(function));
  }

  std::vector<Variable> parse_parameters() {
    std::vector<Variable> parameters;
    if (!lexer_.accept("(") || lexer_.accept(")")) return parameters;
    do {
      if (!is_among(lexer_.peek().text, ".param .reg")) lexer_.fail_expecting("'.param'");
      parameters.push_back(parse_declarator(parse_qualifiers()));
    } while (lexer_.accept(","));
    lexer_.expect(")");
    return parameters;
  }

  void parse_launch_bounds(Function& function) {
    while (lexer_.at(kDirective)) {
      if (lexer_.accept(".maxntid")) {
        const Position block = parse_block_shape();
        function.max_threads = block[0] * block[1] * block[2];
      } else if (lexer_.accept(".reqntid")) {
        function.required_block = parse_block_shape();
      } else if (lexer_.accept(".reqnctapercluster")) {
        function.required_cluster = parse_block_shape();
      } else if (lexer_.accept(".minnctapersm .maxnctapersm .maxnreg .maxclusterrank")) {
        count();  // advice to the assembler
      } else if (!lexer_.accept(".noreturn .explicitcluster") && !parse_annotation()) {
        refuse("this directive");
      }
    }
  }

  std::array<Word, 3> parse_block_shape() {
    Position shape{1, 1, 1};
    for (Word& extent : shape) {
      extent = parse_count(lexer_, 1, kLargestAlignment);
      if (&extent == &shape.back() || !lexer_.accept(",")) break;
    }
    return shape;
  }

  // After the opening brace.
  std::vector<Statement> parse_scope(unsigned depth) {
    if (depth > kDeepestNesting) lexer_.fail(text("scopes nest deeper than ", kDeepestNesting));
    std::vector<Statement> body;
    while (lexer_.peek().text != "}") {
      if (parse_annotation()) continue;
      Statement& statement = body.emplace_back();
      statement.line = lexer_.peek().line;
      statement.innermost = innermost_;
      statement.outermost = outermost_;
      if (lexer_.accept("{")) {
        statement.kind = Statement::Kind::kScope;
        statement.body = parse_scope(depth + 1);
      } else if (is_among(lexer_.peek().text, ".reg .param .local .shared")) {
        statement.kind = Statement::Kind::kDeclaration;
        statement.variables = parse_declaration();
      } else {
        parse_label_or_instruction(statement);
      }
    }
    closing_line_ = lexer_.take().line;
    return body;
  }

  void parse_label_or_instruction(Statement& statement) {
    const bool guarded = lexer_.accept("@");
    if (guarded) {
      statement.guard.kind = Operand::Kind::kName;
      statement.guard.negated = lexer_.accept("!");
      statement.guard.name = lexer_.expect(kName, "a predicate");
    }
    statement.name = lexer_.expect(kName, "an instruction");
    if (guarded || !lexer_.accept(":")) {
      while (lexer_.at(kDirective)) statement.name += lexer_.take().text;
      statement.operands = parse_operands(lexer_, ";");
    } else if (lexer_.accept(".branchtargets")) {
      statement.kind = Statement::Kind::kBranchTargets;
      statement.operands = parse_operands(lexer_, ";");
    } else {
      statement.kind = Statement::Kind::kLabel;
      // These describe an indirect call, which the decoder refuses.
      if (lexer_.accept(".callprototype .calltargets")) skip_past(";");
    }
  }

  std::vector<Variable> parse_declaration() {
    const Variable qualifiers = parse_qualifiers();
    std::vector<Variable> variables;
    do {
      Variable& variable = variables.emplace_back(parse_declarator(qualifiers));
      if (lexer_.accept("=")) parse_initializer(variable);
    } while (lexer_.accept(","));
    lexer_.expect(";");
    return variables;
  }

  // From the state space to the last directive before the name.
  Variable parse_qualifiers() {
    Variable variable;
    variable.space = find_space(lexer_.take().text.substr(1));
    const Type* type = nullptr;
    while (lexer_.at(kDirective)) {
      if (lexer_.accept(".align")) {
        variable.alignment = parse_alignment();
      } else if (lexer_.accept(".attribute")) {
        for (const char* spelling : {"(", ".managed", ")"}) lexer_.expect(spelling);
        variable.managed = true;
      } else if (lexer_.accept(".ptr")) {  // the rest describes what the pointer points to
        lexer_.accept(".global .shared .const .local");
        if (lexer_.accept(".align")) parse_alignment();
      } else if (is_among(lexer_.peek().text, ".v2 .v4 .b128 .texref .samplerref .surfref")) {
        refuse(text("a ", lexer_.peek().text, " variable"));
      } else {
        if (type != nullptr) lexer_.fail_expecting("a name");
        type = find_type(lexer_.peek().text.substr(1));
        const bool in_register = variable.space == Space::kRegister;
        if (type == nullptr || (type->bits < 8 && !(in_register && *type == kPredicate))) {
          lexer_.fail_expecting("a type");
        }
        lexer_.take();
      }
    }
    if (type == nullptr) lexer_.fail_expecting("a type");
    variable.type = *type;
    variable.alignment = std::max<Word>(variable.alignment, type->bytes());
    return variable;
  }

  Word parse_alignment() {
    const Word alignment = parse_count(lexer_, 1, kLargestAlignment);
    if (!std::has_single_bit(alignment)) lexer_.fail("an alignment must be a power of two");
    return alignment;
  }

  Variable parse_declarator(Variable variable) {
    variable.line = lexer_.peek().line;
    variable.name = lexer_.expect(kName, "a name");
    if (variable.space == Space::kRegister) {
      if (lexer_.accept("<")) {
        variable.family = count();
        lexer_.expect(">");
      }
      return variable;
    }
    while (lexer_.accept("[")) {
      const Word most = kLargestCount / std::max<Word>(variable.elements, 1);
      variable.elements *= lexer_.at(kNumber) ? parse_count(lexer_, 0, most) : 0;
      lexer_.expect("]");
    }
    return variable;
  }

  void parse_initializer(Variable& variable) {
    if (variable.space != Space::kGlobal && variable.space != Space::kConstant) {
      lexer_.fail("only .global and .const variables take an initial value");
    }
    flatten(parse_operand(lexer_), variable.initializer);
    if (variable.elements == 0) variable.elements = variable.initializer.size();
    if (variable.initializer.size() > variable.elements) {
      lexer_.fail(text("too many initial values for ", variable.name));
    }
  }

  void flatten(const Operand& operand, std::vector<Operand>& values) {
    if (operand.kind == Operand::Kind::kVector) {
      for (const Operand& item : operand.items) flatten(item, values);
    } else if (operand.is_literal() || operand.kind == Operand::Kind::kName) {
      values.push_back(operand);
    } else {
      lexer_.fail("an initial value must be a number or a variable's address");
    }
  }

  Word count() { return parse_count(lexer_, 0, kLargestCount); }

  void skip_past(std::string_view closer) {
    while (!lexer_.at(kEnd) && lexer_.peek().text != closer) lexer_.take();
    lexer_.expect(closer);
  }

  [[noreturn]] void refuse(const std::string& what) const {
    throw Fault(FaultKind::kUnsupported,
                text(what, " is not emulated\n  ", module_.describe(lexer_.peek().line)));
  }

  using Position = std::array<Word, 3>;  // file, line, column

  Module& module_;
  Lexer lexer_;
  unsigned closing_line_ = 0;  // of the last scope
  Location innermost_;
  Location outermost_;
  std::map<Position, Location> outermost_of_;
};

}  // namespace

Module parse(std::string source, std::string origin) {
  Module module;
  module.source = std::move(source);
  module.origin = std::move(origin);
  Parser(module).parse_module();
  return module;
}

}  // namespace twofour::emulator::ptx
