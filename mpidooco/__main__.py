from mpidooco.cli import main

if __name__ == "__main__":
    main(prog_name="mpidooco")
