(module
  (import "host" "print" (func $print (param i32)))

  (func (export "main")
    (call $show (call $square (i32.const 7)))
    (call $show (call $factorial (i32.const 5))))

  (func $show (param $n i32)
    (if (call $is_even (local.get $n))
      (then (call $print (local.get $n)))))

  (func $square (param $n i32) (result i32)
    (i32.mul (local.get $n) (local.get $n)))

  (func $factorial (param $n i32) (result i32)
    (if (result i32) (local.get $n)
      (then (i32.mul (local.get $n) (call $factorial (call $previous (local.get $n)))))
      (else (i32.const 1))))

  (func $is_even (param $n i32) (result i32)
    (if (result i32) (local.get $n)
      (then (call $is_odd (call $previous (local.get $n))))
      (else (i32.const 1))))

  (func $is_odd (param $n i32) (result i32)
    (if (result i32) (local.get $n)
      (then (call $is_even (call $previous (local.get $n))))
      (else (i32.const 0))))

  (func $previous (param $n i32) (result i32)
    (i32.sub (local.get $n) (i32.const 1))))
