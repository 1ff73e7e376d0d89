from nbjudge.runner.server import main
from nbjudge.runner.session import Session

main(Session)
