"""Why a test failed, in a student's language: for their page and for their own check alike."""

import re

from nbjudge.language import say, translate
from nbjudge.model.results import Outcome, Verdict

LONGEST = 2000  # characters of an exception's text
# By a pattern of "Class: text". The first that fits is used; the text is often withheld.
# Each says what the error is, and holds for every cause of it. None may guess at the cause.
MEANINGS = {
    "'return' outside": "return is outside a function. Indent it like the function's body.",
    "invalid decimal literal": "A number is joined to a letter, with no sign between them.",
    "invalid character": "The code holds a character that Python does not know.",
    "was never closed": "A bracket is opened and never closed.",
    "^SyntaxError": "Python cannot read the code.",
    "^(Indentation|Tab)Error": "A line is indented wrongly.",
    "inhomogeneous": "A table's rows differ in length.",
    "Field elements|array.. takes": "np.array takes all the rows in one pair of square brackets.",
    "list indices .* not tuple": "Brackets after a list are an index, which is one number.",
    "not be broadcast": "The operation goes item by item, and the shapes differ.",
    "invalid literal for int": "int was given text that is not one whole number.",
    "argument must be .* not 'list'": "One value is needed here, and a whole list was given.",
    "expected str instance": "join takes only text. str turns a number into text.",
    "'str' object cannot be interp": "This is text where a number is needed.",
    "operand type.*'str'|concatenate str": "Text is mixed here with a value of another type.",
    "object is not callable": "Round brackets after a value call it, and this is no function.",
    "'int' object is not iterable": "A loop or a function needs several items, and got one number.",
    "values to unpack": "The names and the values for them differ in number.",
    "^TypeError.*positional argument": "A call's arguments do not match the function's header.",
    "must derive from": "raise is for errors. A result is given back with return.",
    "^NameError": "Python does not know this name at this point.",
    "^UnboundLocalError": "A variable is read before the function has given it a value.",
    "^IndexError": "There is no such index.",
    "^KeyError": "There is no such key or column.",
    "^TypeError": "A value is of the wrong type, or a call has the wrong arguments.",
    "^ValueError": "The operation was given a value that it cannot use.",
    "^AttributeError": "The object has no such attribute or method.",
    "^(ModuleNotFound|Import)Error": "What the code imports was not found.",
    "^ZeroDivisionError": "Something is divided by zero.",
    "^EOFError": "The code reads more lines than the input has.",
    "^NotImplementedError": "The line raise NotImplementedError() stops the code.",
    "^RecursionError": "A function calls itself too many times.",
}
_CELL_LABEL = re.compile(r" \(<.*>, line \d+\)$")  # ends a SyntaxError's text


def explain(outcome: Outcome, language: str) -> list[str]:
    """Plain paragraphs that give nothing hidden away. `outcome.line` belongs under the last."""
    if outcome.verdict in (Verdict.PASSED, Verdict.NOT_ANSWERED):
        return []
    if outcome.error == "NotImplementedError" and outcome.line:
        return [say(outcome.cause, language) if outcome.cause else _leftover(outcome, language)]
    if outcome.verdict is Verdict.WRONG and outcome.line:
        said = outcome.message or outcome.hint or translate("The answer is wrong.", language)
        return [said[:LONGEST], translate("You wrote:", language)]
    message = outcome.message.strip("\n")
    if len(message) > LONGEST:
        message = message[:LONGEST] + "…"
    paragraphs = []
    if outcome.hidden:
        paragraphs.append(translate("The hidden part of the test failed.", language))
    if outcome.error == "EOFError" and "input(" in outcome.line and not outcome.function:
        paragraphs.append(translate("This line reads input, but is outside a function.", language))
    elif outcome.error:
        paragraphs += [outcome.hint, *explain_error(outcome.error, message, language)]
    else:
        paragraphs.append(message or outcome.hint)  # the hint is the message's literal part
    if outcome.cause:
        paragraphs.append(say(outcome.cause, language))
    if outcome.verdict is Verdict.OUT_OF_TIME:
        paragraphs.append(
            translate("Look for a loop that never ends, or takes too long.", language)
        )
    if outcome.line and outcome.function:
        paragraphs.append(
            translate(
                "It stopped in your function {function}, at this line:",
                language,
                function=outcome.function,
            )
        )
    elif outcome.line:
        paragraphs.append(translate("It stopped at this line of yours:", language))
    return [text for text in paragraphs if text]


def explain_error(kind: str, message: str, language: str) -> list[str]:
    """The exception, and what it means if it is a common one."""
    error = f"{kind}: {_CELL_LABEL.sub('', message)}" if message else kind
    meanings = [text for pattern, text in MEANINGS.items() if re.search(pattern, error)]
    raised = translate("An error was raised: {error}", language, error=error)
    return [raised, *(translate(text, language) for text in meanings[:1])]


def _leftover(outcome: Outcome, language: str) -> str:
    if outcome.function:
        return translate(
            "Delete the line that is left from the template. It stops your function {function}:",
            language,
            function=outcome.function,
        )
    return translate(
        "Delete the line that is left from the template. It stops your code:", language
    )
